{{- $self := list . "coordinator" }}
{{- $own := .Values.coordinator }}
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
          ports:
            - {name: grpc, containerPort: {{ $own.port }}}
            - {name: weft-metrics, containerPort: {{ $own.metricsPort }}}
          # The address and the token are for weftctl under `kubectl exec`.
          env:
            - {name: WEFT_COORDINATOR, value: "localhost:{{ $own.port }}"}
      {{- if .Values.security.enabled }}
            - {name: WEFT_TOKEN_FILE, value: /etc/weft/tokens/act}
            - {name: WEFT_TLS_DIR, value: /etc/weft/tls}
      volumes:
        - name: tls
          secret:
            secretName: {{ .Values.security.serverTlsSecret | default (printf "%s-server-tls" .Release.Name) | quote }}
        - name: tokens
          secret:
            secretName: {{ include "weft.tokensSecret" . }}
      {{- end }}
