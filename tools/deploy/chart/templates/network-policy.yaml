{{- if .Values.networkPolicy.enabled }}
{{- /* Most network plugins see a pod on the host's network as its node, which no selector matches. */}}
{{- $hosts := .Values.networkPolicy.ipBlocks }}
{{- if and (not $hosts) .Values.security.enabled (not .Values.networkPolicy.jobNamespaces) }}
{{- $hosts = list (dict "cidr" "0.0.0.0/0") (dict "cidr" "::/0") }}
{{- end }}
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
        {{- range $.Values.networkPolicy.monitoringIpBlocks }}
        - ipBlock: {{ toJson . }}
        {{- end }}
      ports:
        - port: weft-metrics
    - from:
        - namespaceSelector: {{ toJson $.Values.networkPolicy.jobNamespaces }}
          podSelector:
            matchExpressions:
              - {key: weft-job, operator: Exists}
        {{- range $hosts }}
        - ipBlock: {{ toJson . }}
        {{- end }}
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
