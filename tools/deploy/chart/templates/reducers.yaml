{{- $self := list . "reducer" }}
{{- $own := .Values.reducers }}
{{- if gt (int $own.ports.first) (int $own.ports.last) }}
{{- fail "reducers.ports.first must not be above reducers.ports.last" }}
{{- end }}
{{- $grace := add $own.drainSeconds 5 }}
{{- $workers := dict "matchExpressions" (list (dict "key" "weft-job" "operator" "Exists")) }}
{{- $awayFromWorkers := dict "topologyKey" "kubernetes.io/hostname" "namespaceSelector" (dict) "labelSelector" $workers }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  progressDeadlineSeconds: {{ add $grace 600 }}
  strategy:
    # With a surge, one more would drain at a time.
    rollingUpdate: {maxUnavailable: {{ $own.maxUnavailable }}, maxSurge: 0}
  selector:
    matchLabels:
      {{- include "weft.selector" $self | nindent 6 }}
  template:
    metadata:
      {{- include "weft.podMetadata" $self | nindent 6 }}
        {{- with $own.annotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "weft.pod" (list . $own) | nindent 6 }}
      automountServiceAccountToken: false
      # SIGTERM starts a drain.
      terminationGracePeriodSeconds: {{ $grace }}
      {{- if $own.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      affinity:
        podAntiAffinity:
          {{- if eq $own.antiAffinity "required" }}
          requiredDuringSchedulingIgnoredDuringExecution:
            - {{ toJson $awayFromWorkers }}
          {{- end }}
          preferredDuringSchedulingIgnoredDuringExecution:
            - {weight: 100, podAffinityTerm: {{ toJson $awayFromWorkers }}}
            - weight: 50
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    {{- include "weft.selector" $self | nindent 20 }}
      containers:
        - name: reducer
          {{- include "weft.container" (list . $own) | nindent 10 }}
          # Neither a rollout nor an eviction waits for a terminating pod, only for its successor to
          # be ready. So that takes as long as a drain may. The reducer serves groups meanwhile.
          readinessProbe:
            httpGet: {path: /readyz, port: weft-metrics}
            initialDelaySeconds: {{ $grace }}
            periodSeconds: 5
          command: [weftd, reducer]
          args:
            - --name=$(WEFT_POD)
            - --metrics={{ .Values.bindAddress }}:{{ $own.metricsPort }}
            - --memory={{ $own.leaseMemory }}
            - --drain-timeout={{ $own.drainSeconds }}s
            {{- with $own.linkSpeed }}
            - --link-speed={{ . }}
            {{- end }}
          ports:
            - {name: weft-metrics, containerPort: {{ $own.metricsPort }}}
          env:
            - {name: WEFT_COORDINATOR, value: {{ include "weft.coordinator" . | quote }}}
            - {name: WEFT_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: WEFT_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: WEFT_PORTS, value: "{{ $own.ports.first }}-{{ $own.ports.last }}"}
            {{- include "weft.env" $own.env | indent 12 }}
      {{- if .Values.security.enabled }}
            - {name: WEFT_TOKEN_FILE, value: /etc/weft/tokens/reducer}
            - {name: WEFT_TLS_DIR, value: /etc/weft/tls}
          {{- include "weft.credentialMounts" . | nindent 10 }}
      volumes:
        - name: tls
          secret:
            secretName: {{ include "weft.clientTlsSecret" . }}
        - name: tokens
          secret:
            secretName: {{ include "weft.tokensSecret" . }}
            items:
              - {key: reducer, path: reducer}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "weft.metadata" $self | nindent 2 }}
spec:
  maxUnavailable: {{ $own.maxUnavailable }}
  # Reducers that cannot register must not hold up a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "weft.selector" $self | nindent 6 }}
