{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
{{- $range := dict "port" .Values.reducers.ports.first "endPort" .Values.reducers.ports.last }}
{{- $ports := dict "coordinator" (dict "port" "grpc") "reducer" $range }}
{{- if (include "weft.webhook" . | fromJson).enabled }}
{{- $_ := set $ports "webhook" (dict "port" "https") }}
{{- end }}
{{- /*
No selector matches the API server or a pod on the host's network, and some network plugins match no
ipBlock against a node, not even 0.0.0.0/0. Only a rule that names no source lets them in everywhere.
*/}}
{{- $narrow := or $policy.ipBlocks $policy.jobNamespaces (not .Values.security.enabled) }}
{{- range $component, $port := $ports }}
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
    - ports:
        - port: weft-metrics
      from:
        - namespaceSelector: {{ toJson $policy.monitoringNamespaces }}
        {{- range $policy.monitoringIpBlocks }}
        - ipBlock: {{ toJson . }}
        {{- end }}
    - ports:
        - {{ toJson $port }}
      {{- if and $narrow (ne $component "webhook") }}
      from:
        - namespaceSelector: {{ toJson $policy.jobNamespaces }}
          podSelector:
            matchExpressions:
              - {key: weft-job, operator: Exists}
        {{- range $policy.ipBlocks }}
        - ipBlock: {{ toJson . }}
        {{- end }}
        {{- if eq $component "coordinator" }}
        - podSelector:
            matchLabels:
              {{- include "weft.selector" (list $ "reducer") | nindent 14 }}
        {{- end }}
      {{- end }}
{{- end }}
{{- end }}
