{{/* These take a list of the root context and a component's name. */}}
{{- define "weft.selector" -}}
app.kubernetes.io/name: weft
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "weft.metadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "weft.selector" . | nindent 2 }}
{{- end }}

{{/* A mesh's proxy would sit in the data path, and Weft brings its own TLS. */}}
{{- define "weft.podMetadata" -}}
labels:
  {{- include "weft.selector" . | nindent 2 }}
  sidecar.istio.io/inject: "false"
annotations:
  linkerd.io/inject: disabled
{{- end }}

{{/* These take a list of the root context and a component's values. */}}
{{- define "weft.pod" -}}
# A Service named weft would otherwise set WEFT_ variables.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {{ toJson (last .).nodeSelector }}
tolerations: {{ toJson (last .).tolerations }}
imagePullSecrets:
  {{- range (first .).Values.image.pullSecrets }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}

{{- define "weft.container" -}}
{{- $own := last . -}}
{{- $resources := merge (pick $own "cpu" "memory") ($own.devices | default dict) -}}
{{ include "weft.image" (first .) }}
resources:
  requests: {{ toJson $resources }}
  limits: {{ toJson $resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
livenessProbe:
  httpGet: {path: /healthz, port: weft-metrics}
  timeoutSeconds: 5
  failureThreshold: 6
{{- end }}

{{/* Takes a map, and gives its entries as a container's variables. */}}
{{- define "weft.env" -}}
{{- range $name, $value := . }}
- {name: {{ quote $name }}, value: {{ kindIs "string" $value | ternary $value (int64 $value) | quote }}}
{{- end }}
{{- end }}

{{/* These take the root context. */}}
{{- define "weft.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "weft.coordinator" -}}
{{ .Release.Name }}.{{ .Release.Namespace }}.svc:{{ .Values.coordinator.port }}
{{- end }}

{{/* For objects outside any namespace. No other release can have it: a namespace's name has no dot. */}}
{{- define "weft.clusterName" -}}
weft.{{ .Release.Namespace }}.{{ .Release.Name }}
{{- end }}

{{/*
The webhook's values, as JSON. `helm upgrade --reuse-values` from release 1 does not read
values.yaml, so its defaults stand here too. It may also keep that release's image, which has no webhook.
*/}}
{{- define "weft.webhook" -}}
{{- $own := dict "enabled" true "replicas" 2 "port" 9443 "metricsPort" 9473 "cpu" "250m" "memory" "128Mi" }}
{{- $own = merge $own (dict "sidecar" (dict "cpu" "250m" "memory" "128Mi") "nodeSelector" (dict) "tolerations" (list)) }}
{{- $own = mergeOverwrite $own (.Values.webhook | default dict) }}
{{- if regexMatch "^v?0\\.1\\." .Values.image.tag }}{{ $_ := set $own "enabled" false }}{{ end }}
{{- toJson $own }}
{{- end }}

{{- define "weft.credentialMounts" -}}
volumeMounts:
  - {name: tls, mountPath: /etc/weft/tls, readOnly: true}
  - {name: tokens, mountPath: /etc/weft/tokens, readOnly: true}
{{- end }}

{{- define "weft.clientTlsSecret" -}}
{{ .Values.security.clientTlsSecret | default (printf "%s-client-tls" .Release.Name) | quote }}
{{- end }}

{{- define "weft.tokensSecret" -}}
{{ .Values.security.tokensSecret | default (printf "%s-tokens" .Release.Name) | quote }}
{{- end }}
