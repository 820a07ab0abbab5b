{{- $rules := .Values.networkPolicy }}
{{- if $rules.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "toolgate.metadata" (dict "root" .) | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "toolgate.selector" . | nindent 6 }}
  policyTypes: [Ingress {{- if $rules.egress }}, Egress {{- end }}]
  ingress:
    - ports: [{ port: {{ .Values.listen.port }} }]
      {{- with $rules.from }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with $rules.adminFrom }}
    - ports: [{ port: {{ $.Values.listen.adminPort }} }]
      from: {{- toYaml . | nindent 8 }}
    {{- end }}
  {{- with $rules.egress }}
  egress:
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    {{- if $.Values.valkey.enabled }}
    - ports: [{ port: 6379 }]
      to:
        - podSelector:
            matchLabels: {{- include "toolgate.valkey.selector" $ | nindent 14 }}
    {{- end }}
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- if .Values.valkey.enabled }}
{{- $valkey := dict "matchLabels" (include "toolgate.valkey.selector" . | fromYaml) }}
{{ include "toolgate.onlyFromGateway" (dict "root" . "suffix" "valkey" "podSelector" $valkey "ports" (list (dict "port" 6379))) }}
{{- end }}
{{- range $name, $upstream := $rules.upstreams }}
{{ include "toolgate.onlyFromGateway" (merge (dict "root" $ "suffix" (printf "upstream-%s" $name)) $upstream) }}
{{- end }}
{{- else if $rules.upstreams }}
{{- fail "networkPolicy.upstreams needs networkPolicy.enabled." }}
{{- end }}

{{/* Takes `podSelector`, optionally `ports`, and what toolgate.metadata takes. */}}
{{- define "toolgate.onlyFromGateway" -}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "toolgate.metadata" . | nindent 2 }}
spec:
  podSelector: {{- toYaml .podSelector | nindent 4 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: {{ .root.Release.Namespace | quote }} }
          podSelector:
            matchLabels: {{- include "toolgate.selector" .root | nindent 14 }}
      {{- with .ports }}
      ports: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- end }}
