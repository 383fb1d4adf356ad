{{- $self := list . "webhook" }}
{{- $own := include "weft.webhook" . | fromJson }}
{{- if $own.enabled }}
{{- $pod := include "weft.jobPod" . | fromYaml }}
{{- with $pod.Error }}{{ fail . }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
data:
  pod.json: {{ toPrettyJson $pod | toJson }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
spec:
  selector:
    {{- include "weft.selector" $self | nindent 4 }}
  ports:
    - {name: https, port: {{ $own.port }}, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  selector:
    matchLabels:
      {{- include "weft.selector" $self | nindent 6 }}
  template:
    metadata:
      {{- include "weft.podMetadata" $self | nindent 6 }}
    spec:
      {{- include "weft.pod" (list . $own) | nindent 6 }}
      automountServiceAccountToken: false
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "weft.selector" $self | nindent 20 }}
      containers:
        - name: webhook
          {{- include "weft.container" (list . $own) | nindent 10 }}
          readinessProbe:
            httpGet: {path: /readyz, port: weft-metrics}
            periodSeconds: 2
          command: [weftd, webhook]
          args:
            - --listen={{ .Values.bindAddress }}:{{ $own.port }}
            - --metrics={{ .Values.bindAddress }}:{{ $own.metricsPort }}
            - --tls=/etc/weft/tls
            - --pod=/etc/weft/pod/pod.json
            {{- if .Values.security.enabled }}
            - --ca=/etc/weft/coordinator/ca.crt
            {{- end }}
          ports:
            - {name: https, containerPort: {{ $own.port }}}
            - {name: weft-metrics, containerPort: {{ $own.metricsPort }}}
          volumeMounts:
            - {name: tls, mountPath: /etc/weft/tls, readOnly: true}
            - {name: pod, mountPath: /etc/weft/pod, readOnly: true}
            {{- if .Values.security.enabled }}
            - {name: coordinator, mountPath: /etc/weft/coordinator, readOnly: true}
            {{- end }}
      volumes:
        - name: tls
          secret:
            secretName: {{ $own.tlsSecret | default (printf "%s-webhook-tls" .Release.Name) | quote }}
        - name: pod
          configMap: {name: {{ .Release.Name }}-webhook}
        {{- if .Values.security.enabled }}
        - name: coordinator
          secret:
            secretName: {{ include "weft.clientTlsSecret" . }}
            items:
              - {key: ca.crt, path: ca.crt}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "weft.selector" $self | nindent 6 }}
{{- end }}
