{{/* Short enough for "-valkey" and the hash that a StatefulSet adds to a label. */}}
{{- define "toolgate.fullname" -}}
{{- $name := ternary .Release.Name (printf "%s-toolgate" .Release.Name) (contains "toolgate" .Release.Name) }}
{{- .Values.fullnameOverride | default $name | replace "." "-" | trunc 45 | trimSuffix "-" }}
{{- end }}

{{- define "toolgate.releaseSelector" -}}
app.kubernetes.io/name: toolgate
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "toolgate.selector" -}}
{{ include "toolgate.releaseSelector" . }}
app.kubernetes.io/component: gateway
{{- end }}

{{/* The metadata of an object. Takes `root`, and optionally `suffix`, `namespace`, `labels` and `annotations`. */}}
{{- define "toolgate.metadata" -}}
name: {{ list (include "toolgate.fullname" .root) .suffix | compact | join "-" }}
namespace: {{ .namespace | default .root.Release.Namespace | quote }}
labels:
  {{- include "toolgate.releaseSelector" .root | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
  {{- with .labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- with .annotations }}
annotations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* What the gateway's container and Valkey's have in common. Takes `root` and the `values` of either. */}}
{{- define "toolgate.container" -}}
{{- with .values.image -}}
image: {{ .digest | empty | ternary (printf "%s:%v" .repository (.tag | default $.root.Chart.AppVersion)) (printf "%s@%s" .repository .digest) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
securityContext: {{- toYaml .root.Values.securityContext | nindent 2 }}
resources: {{- toYaml .values.resources | nindent 2 }}
{{- end }}

{{/* What the gateway's pod and Valkey's have in common. Takes `root` and the `values` of either. */}}
{{- define "toolgate.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
securityContext: {{- toYaml .values.podSecurityContext | nindent 2 }}
{{- $placement := pick .values "serviceAccountName" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
{{- range $key, $value := set $placement "imagePullSecrets" .root.Values.imagePullSecrets }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "toolgate.publicHost" -}}
{{- $url := required "Set config.publicUrl: the Ingress or HTTPRoute serves its host." .Values.config.publicUrl }}
{{- (urlParse $url).hostname }}
{{- end }}
