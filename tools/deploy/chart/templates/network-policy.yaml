{{- if .Values.networkPolicy.enabled }}
{{- range $component := list "coordinator" "reducer" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "weft.metadata" (list $ $component) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "weft.selector" (list $ $component) | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector: {{ toJson $.Values.networkPolicy.monitoringNamespaces }}
      ports:
        - port: weft-metrics
    - from:
        - namespaceSelector: {{ toJson $.Values.networkPolicy.jobNamespaces }}
          podSelector:
            matchExpressions:
              - {key: weft-job, operator: Exists}
      {{- if eq $component "coordinator" }}
        - podSelector:
            matchLabels:
              {{- include "weft.selector" (list $ "reducer") | nindent 14 }}
      ports:
        - port: grpc
      {{- else }}
      ports:
        - {port: {{ $.Values.reducers.ports.first }}, endPort: {{ $.Values.reducers.ports.last }}}
      {{- end }}
{{- end }}
{{- end }}
