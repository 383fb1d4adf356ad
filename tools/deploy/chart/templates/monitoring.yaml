{{- $monitoring := .Values.monitoring }}
{{- $operator := .Capabilities.APIVersions.Has "monitoring.coreos.com/v1" }}
{{- if and $operator $monitoring.podMonitor }}
{{- $services := dict "key" "app.kubernetes.io/instance" "operator" "In" "values" (list .Release.Name) }}
{{- $jobs := dict "key" "weft-job" "operator" "Exists" }}
{{- range $name, $pods := dict "services" $services "jobs" $jobs }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "weft.metadata" (list $ $name) | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  namespaceSelector: {any: {{ eq $name "jobs" }}}
  selector:
    matchExpressions:
      - {{ toJson $pods }}
  podMetricsEndpoints:
    - port: weft-metrics
{{- end }}
{{- end }}
{{- if and $operator $monitoring.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "weft.metadata" (list . "alerts") | nindent 2 }}
    {{- with $monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/alerts.yml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weft.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  weft.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
