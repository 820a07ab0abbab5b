{{- define "toolgate.valkey.selector" -}}
{{ include "toolgate.releaseSelector" . }}
app.kubernetes.io/component: valkey
{{- end }}

{{/* The password in the cluster, or else a new one, which is kept so that every template sees the same. */}}
{{- define "toolgate.valkey.password" -}}
{{- if not .Values.valkey.password }}
{{- $secret := lookup "v1" "Secret" .Release.Namespace (printf "%s-valkey" (include "toolgate.fullname" .)) }}
{{- $_ := set .Values.valkey "password" (dig "data" "password" "" $secret | b64dec | default (randAlphaNum 32)) }}
{{- end }}
{{- .Values.valkey.password }}
{{- end }}

{{/* `helm template` cannot look the password up and makes a new one. This restarts both sides with it. */}}
{{- define "toolgate.valkey.passwordChecksum" -}}
{{- if and .Values.valkey.enabled (not .Values.valkey.existingSecret) -}}
checksum/valkey-password: {{ include "toolgate.valkey.password" . | sha256sum }}
{{- end }}
{{- end }}

{{- define "toolgate.valkey.passwordSource" -}}
secretKeyRef:
  name: {{ .Values.valkey.existingSecret | default (printf "%s-valkey" (include "toolgate.fullname" .)) | quote }}
  key: password
{{- end }}
