apiVersion: v1
kind: Service
metadata: {{- include "toolgate.metadata" (dict "root" . "annotations" .Values.service.annotations) | nindent 2 }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "toolgate.selector" . | nindent 4 }}
  ports:
    - { name: http, port: {{ .Values.service.port }}, targetPort: http, appProtocol: http }
---
# A Service of its own, so that a load balancer for the public port cannot expose this one.
apiVersion: v1
kind: Service
metadata: {{- include "toolgate.metadata" (dict "root" . "suffix" "admin" "labels" (dict "app.kubernetes.io/component" "admin")) | nindent 2 }}
spec:
  clusterIP: None
  selector: {{- include "toolgate.selector" . | nindent 4 }}
  ports:
    - { name: admin, port: {{ .Values.listen.adminPort }}, targetPort: admin, appProtocol: http }
