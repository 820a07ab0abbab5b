{{- if .Values.ingress.enabled }}
{{- $host := include "toolgate.publicHost" . -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {{- include "toolgate.metadata" (dict "root" . "annotations" .Values.ingress.annotations) | nindent 2 }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  {{- with .Values.ingress.tlsSecretName }}
  tls:
    - { hosts: [{{ $host | quote }}], secretName: {{ . | quote }} }
  {{- end }}
  rules:
    - host: {{ $host | quote }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "toolgate.fullname" . }}
                port: { name: http }
{{- end }}
