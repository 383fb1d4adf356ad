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
automountServiceAccountToken: false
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
{{- $image := (first .).Values.image -}}
{{- $own := last . -}}
{{- $resources := merge (pick $own "cpu" "memory") ($own.devices | default dict) -}}
image: {{ printf "%s:%s" $image.repository ($image.tag | default (first .).Chart.AppVersion) | quote }}
imagePullPolicy: {{ $image.pullPolicy }}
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
{{- if (first .).Values.security.enabled }}
volumeMounts:
  - {name: tls, mountPath: /etc/weft/tls, readOnly: true}
  - {name: tokens, mountPath: /etc/weft/tokens, readOnly: true}
{{- end }}
{{- end }}

{{- define "weft.tokensSecret" -}}
{{ .Values.security.tokensSecret | default (printf "%s-tokens" .Release.Name) | quote }}
{{- end }}
