{{- if .Values.httpRoute.enabled }}
{{- if not .Values.httpRoute.parentRefs }}
{{- fail "Set httpRoute.parentRefs to the Gateway that serves the route." }}
{{- end -}}
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {{- include "toolgate.metadata" (dict "root" . "annotations" .Values.httpRoute.annotations) | nindent 2 }}
spec:
  parentRefs: {{- toYaml .Values.httpRoute.parentRefs | nindent 4 }}
  hostnames: [{{ include "toolgate.publicHost" . | quote }}]
  rules:
    - backendRefs:
        - { name: {{ include "toolgate.fullname" . }}, port: {{ .Values.service.port }} }
      # Zero is no limit: a stream stays open for as long as its client wants.
      timeouts: { request: 0s }
{{- end }}
