{{- /* Which pods the API server sends to the webhook, and the certificate by which it knows it. */}}
{{- $own := include "weft.webhook" . | fromJson }}
{{- if $own.enabled }}
{{- $service := printf "%s-webhook" .Release.Name }}
{{- $host := printf "%s.%s.svc" $service .Release.Namespace }}
{{- $bundle := $own.caBundle | default "" | b64enc }}
{{- if not $own.tlsSecret }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace (printf "%s-tls" $service)).data }}
{{- if not $data }}
{{- $ca := genCA "Weft webhook CA" 3650 }}
{{- $certificate := genSignedCert "weft-webhook" nil (list $host) 3650 $ca }}
{{- $data = dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $certificate.Cert) "tls.key" (b64enc $certificate.Key) }}
{{- end }}
{{- $bundle = get $data "ca.crt" }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "weft.metadata" (list . "webhook-tls") | nindent 2 }}
type: kubernetes.io/tls
data: {{ toJson $data }}
{{- else if not (or $bundle $own.annotations) }}
{{- fail "webhook.tlsSecret needs webhook.caBundle, or webhook.annotations that have it filled in" }}
{{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  # Webhooks run in the order of their names, and a mesh's must find the label that keeps it out.
  name: 0-{{ include "weft.clusterName" . }}
  labels:
    {{- include "weft.selector" (list . "webhook") | nindent 4 }}
  {{- with $own.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
webhooks:
  - name: {{ $host }}
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: {{ $service }}, namespace: {{ .Release.Namespace | quote }}, port: {{ $own.port }}, path: /mutate}
      {{- with $bundle }}
      caBundle: {{ . }}
      {{- end }}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    # A pod without Weft would hang the rest of its job. Its controller tries again.
    failurePolicy: Fail
    timeoutSeconds: 10
    # Containers that later webhooks add are not trainers.
    reinvocationPolicy: Never
    # The API server applies these itself, so other pods do not depend on the webhook.
    namespaceSelector: {{ $own.namespaces | default .Values.networkPolicy.jobNamespaces | toJson }}
    objectSelector:
      matchExpressions:
        - {key: weft-job, operator: Exists}
        - {key: weft-job, operator: NotIn, values: ["false"]}
    matchConditions:
      - name: lacks-weft
        expression: >-
          !(object.spec.?initContainers.orValue([]) + object.spec.?containers.orValue([])).exists(c,
            c.name == 'weft-sidecar' ||
            c.?env.orValue([]).exists(e, e.name in ['WEFT_TOKEN_FILE', 'WEFT_TLS_DIR', 'WEFT_SIDECAR']))
{{- end }}
