{{- /* What is made here is kept across upgrades: running jobs hold copies. */}}
{{- $security := .Values.security }}
{{- $name := .Release.Name }}
{{- $namespace := .Release.Namespace }}
{{- if ne (empty $security.serverTlsSecret) (empty $security.clientTlsSecret) }}
{{- fail "set both security.serverTlsSecret and security.clientTlsSecret, or neither" }}
{{- end }}
{{- if and $security.enabled (not $security.serverTlsSecret) }}
{{- $ca := genCA "Weft CA" 3650 }}
{{- $hosts := list "localhost" $name (printf "%s.%s" $name $namespace) (printf "%s.%s.svc" $name $namespace) }}
{{- $certificates := dict "server-tls" (genSignedCert $name nil $hosts 3650 $ca) "client-tls" (genSignedCert "weft-client" nil (list "weft-client") 3650 $ca) }}
{{- $kept := dict }}
{{- range $role, $_ := $certificates }}
{{- with lookup "v1" "Secret" $namespace (printf "%s-%s" $name $role) }}
{{- $_ := set $kept $role .data }}
{{- end }}
{{- end }}
{{- if eq (len $kept) 1 }}
{{- fail (printf "only one of the Secrets %s-server-tls and %s-client-tls is left: restore the other, or delete both to get a new CA" $name $name) }}
{{- end }}
{{- range $role, $certificate := $certificates }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "weft.metadata" (list $ $role) | nindent 2 }}
type: kubernetes.io/tls
data: {{ get $kept $role | default (dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key)) | toJson }}
{{- end }}
{{- end }}
{{- if and $security.enabled (not $security.tokensSecret) }}
{{- $kept := (lookup "v1" "Secret" $namespace (printf "%s-tokens" $name)).data | default dict }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "weft.metadata" (list . "tokens") | nindent 2 }}
data:
  {{- range list "read" "act" "reducer" "job-key" }}
  {{ . }}: {{ get $kept . | default (randAlphaNum 48 | b64enc) | quote }}
  {{- end }}
{{- end }}
