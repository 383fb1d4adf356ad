{{- $self := list . "coordinator" }}
{{- $own := .Values.coordinator }}
{{- $reviews := and .Values.security.enabled (include "weft.webhook" . | fromJson).enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  namespace: {{ .Release.Namespace | quote }}
spec:
  selector:
    {{- include "weft.selector" $self | nindent 4 }}
  ports:
    - {name: grpc, port: {{ $own.port }}, targetPort: grpc}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
spec:
  # Ranks of one job must meet at one coordinator. Running jobs do not need it.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "weft.selector" $self | nindent 6 }}
  template:
    metadata:
      {{- include "weft.podMetadata" $self | nindent 6 }}
    spec:
      {{- include "weft.pod" (list . $own) | nindent 6 }}
      automountServiceAccountToken: {{ $reviews }}
      {{- if $reviews }}
      serviceAccountName: {{ .Release.Name }}-coordinator
      {{- end }}
      containers:
        - name: coordinator
          {{- include "weft.container" (list . $own) | nindent 10 }}
          readinessProbe:
            httpGet: {path: /readyz, port: weft-metrics}
          command: [weftd, coordinator]
          args:
            - --listen={{ .Values.bindAddress }}:{{ $own.port }}
            - --metrics={{ .Values.bindAddress }}:{{ $own.metricsPort }}
            {{- if .Values.security.enabled }}
            - --tokens=/etc/weft/tokens
            {{- end }}
            {{- if $reviews }}
            - --kubernetes=https://kubernetes.default.svc
            {{- end }}
          ports:
            - {name: grpc, containerPort: {{ $own.port }}}
            - {name: weft-metrics, containerPort: {{ $own.metricsPort }}}
          # The address and the token are for weftctl under `kubectl exec`.
          env:
            - {name: WEFT_COORDINATOR, value: "localhost:{{ $own.port }}"}
      {{- if .Values.security.enabled }}
            - {name: WEFT_TOKEN_FILE, value: /etc/weft/tokens/act}
            - {name: WEFT_TLS_DIR, value: /etc/weft/tls}
          {{- include "weft.credentialMounts" . | nindent 10 }}
      volumes:
        - name: tls
          secret:
            secretName: {{ .Values.security.serverTlsSecret | default (printf "%s-server-tls" .Release.Name) | quote }}
        - name: tokens
          secret:
            secretName: {{ include "weft.tokensSecret" . }}
      {{- end }}
{{- if $reviews }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "weft.clusterName" . }}
  labels:
    {{- include "weft.selector" $self | nindent 4 }}
rules:
  # To ask whose token a pod has shown.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "weft.clusterName" . }}
  labels:
    {{- include "weft.selector" $self | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "weft.clusterName" . }}}
subjects:
  - {kind: ServiceAccount, name: {{ .Release.Name }}-coordinator, namespace: {{ .Release.Namespace | quote }}}
{{- end }}
