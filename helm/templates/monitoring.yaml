{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "toolgate.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "toolgate.releaseSelector" . | nindent 6 }}
      app.kubernetes.io/component: admin
  endpoints:
    - { port: admin, path: /metrics, interval: {{ .Values.serviceMonitor.interval }} }
{{- end }}
{{- if .Values.prometheusRule.enabled }}
{{- /* The operator names a job after its Service. */}}
{{- $release := printf "namespace=%q, job=\"%s-admin\"" .Release.Namespace (include "toolgate.fullname" .) }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "toolgate.metadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace "job=\"toolgate\"" $release | nindent 2 }}
{{- end }}
{{- if .Values.grafanaDashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "toolgate.metadata" (dict "root" . "suffix" "dashboard" "labels" .Values.grafanaDashboard.labels) | nindent 2 }}
data:
  toolgate.json: | {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
