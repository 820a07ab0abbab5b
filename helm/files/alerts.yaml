# Prometheus rules. The chart narrows the job selector to its release.
groups:
  - name: toolgate
    rules:
      - alert: ToolgateDown
        expr: absent(up{job="toolgate"} == 1)
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: No Toolgate replica answers Prometheus.
          description: Look at the pods, and check that networkPolicy.adminFrom admits Prometheus.
      - alert: ToolgateStoreDown
        expr: min by (namespace, job) (toolgate_store_up{job="toolgate"}) == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Toolgate cannot reach its store.
          description: Calls that need state or a session are refused until it is back.
      - alert: ToolgateUpstreamDown
        expr: min by (namespace, job, upstream) (toolgate_upstream_up{job="toolgate"}) == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The upstream {{ $labels.upstream }} does not answer.
          description: Its tools are refused as unavailable. Other upstreams are not affected.
      - alert: ToolgateCallsUnavailable
        expr: |
          sum by (namespace, job, policy) (rate(toolgate_decisions_total{job="toolgate", reason="unavailable"}[5m]))
            / sum by (namespace, job, policy) (rate(toolgate_decisions_total{job="toolgate"}[5m])) > 0.05
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls under {{ $labels.policy }} are refused as unavailable."
          description: An upstream, a fact or the store is failing, or the store is full. The audit says which.
      - alert: ToolgatePolicyErrors
        expr: sum by (namespace, job, policy) (rate(toolgate_decisions_total{job="toolgate", reason="policy_error"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: An expression of {{ $labels.policy }} keeps failing, which refuses the call.
          description: The audit records with the reason policy_error give the line and the cause.
      - alert: ToolgateDefinitionChanged
        expr: sum by (namespace, job, policy) (rate(toolgate_decisions_total{job="toolgate", reason="changed_definition"}[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: A tool under {{ $labels.policy }} differs from the lock file and is withheld.
          description: Review the change with `toolgate lock --check`, then lock again.
      - alert: ToolgateReloadFailed
        expr: min by (namespace, job) (toolgate_last_reload_ok{job="toolgate"}) == 0
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: An edit to the configuration or a policy did not load.
          description: Running pods keep the last good one, but a new pod cannot start. The log has the file and line.
      - alert: ToolgateRevisionsDiffer
        expr: count by (namespace, job, policy) (count by (namespace, job, policy, revision) (toolgate_policy_info{job="toolgate"})) > 1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Replicas enforce different revisions of {{ $labels.policy }}.
          description: A node has not updated the mounted ConfigMap, or a replica could not load it.
      - alert: ToolgateAuditRecordsLost
        expr: sum by (namespace, job) (increase(toolgate_audit_dropped_total{job="toolgate"}[15m])) > 0
        labels: { severity: critical }
        annotations:
          summary: Audit records were lost.
          description: The audit's file or standard output is full or too slow.
      - alert: ToolgateOverloaded
        expr: sum by (namespace, job) (rate(toolgate_rejected_requests_total{job="toolgate", cause="overload"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Requests are turned away at a limit on concurrency.
          description: Add replicas, find the slow upstream, or raise the limit that the reply names.
      - alert: ToolgateSlow
        expr: histogram_quantile(0.9, sum by (namespace, job, le) (rate(toolgate_overhead_seconds_bucket{job="toolgate"}[5m]))) > 0.1
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The gateway adds {{ $value | humanizeDuration }} or more to one call in ten.
          description: Look at its CPU, the store's latency, slow facts and calls that wait for their turn.
