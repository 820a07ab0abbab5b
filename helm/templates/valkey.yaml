{{- if .Values.valkey.enabled }}
{{- $valkey := .Values.valkey }}
{{- $metadata := include "toolgate.metadata" (dict "root" . "suffix" "valkey") }}
{{- if not $valkey.existingSecret }}
apiVersion: v1
kind: Secret
metadata: {{- $metadata | nindent 2 }}
data:
  password: {{ include "toolgate.valkey.password" . | b64enc | quote }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata: {{- $metadata | nindent 2 }}
spec:
  selector: {{- include "toolgate.valkey.selector" . | nindent 4 }}
  ports:
    - { name: redis, port: 6379, targetPort: redis }
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- $metadata | nindent 2 }}
spec:
  serviceName: {{ include "toolgate.fullname" . }}-valkey
  replicas: 1
  selector:
    matchLabels: {{- include "toolgate.valkey.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "toolgate.valkey.selector" . | nindent 8 }}
      {{- with include "toolgate.valkey.passwordChecksum" . }}
      annotations: {{- . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "toolgate.pod" (dict "root" . "values" $valkey) | nindent 6 }}
      containers:
        - name: valkey
          {{- include "toolgate.container" (dict "root" . "values" $valkey) | nindent 10 }}
          command: [valkey-server]
          args:
            - --requirepass
            - $(REDISCLI_AUTH)
            - --dir
            - /data
            - --appendonly
            - "yes"
            - --appendfsync
            - {{ $valkey.appendfsync }}
            - --save
            - ""
            - --maxmemory
            - {{ $valkey.maxmemory }}
            - --maxmemory-policy
            - noeviction
          env:
            # The name that valkey-cli reads, in the probe and under `kubectl exec`.
            - name: REDISCLI_AUTH
              valueFrom: {{- include "toolgate.valkey.passwordSource" . | nindent 16 }}
          ports:
            - { name: redis, containerPort: 6379 }
          # PING fails until the append-only file is loaded. The port is open from the start, so a long load is not cut short.
          readinessProbe:
            exec: { command: [valkey-cli, -e, ping] }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            tcpSocket: { port: redis }
            periodSeconds: 10
            failureThreshold: 6
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: { name: data }
      spec:
        accessModes: [ReadWriteOnce]
        {{- with $valkey.persistence.storageClass }}
        storageClassName: {{ . | quote }}
        {{- end }}
        resources:
          requests: { storage: {{ $valkey.persistence.size | quote }} }
{{- end }}
