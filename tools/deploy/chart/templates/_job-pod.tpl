{{/* What the webhook adds to a job's pod. Takes the root context. components/weft is its counterpart. */}}
{{- define "weft.jobPod" -}}
{{- $own := include "weft.webhook" . | fromJson }}
{{- $secure := .Values.security.enabled }}
{{- $plugin := "/opt/weft/lib/libnccl-net-weft.so" }}
{{- $env := dict "NCCL_NET" "weft" "NCCL_NET_PLUGIN" $plugin "NCCL_PROFILER_PLUGIN" $plugin "NCCL_COLLNET_ENABLE" "1" }}
{{- $env = merge $env (dict "WEFT_COORDINATOR" (include "weft.coordinator" .) "WEFT_PORTS" "20000-20999") }}
{{- if $secure }}
{{- $env = merge $env (dict "WEFT_TOKEN_FILE" "/etc/weft/account/token" "WEFT_CA_FILE" "/etc/weft/account/ca.crt") }}
{{- end }}
{{- range $name, $value := $own.env }}
{{- if has $name (list "WEFT_JOB" "WEFT_POD" "WEFT_NODE") }}
{{- fail (printf "webhook.env cannot have %s, which differs from pod to pod" $name) }}
{{- end }}
{{- $_ := set $env $name $value }}
{{- end }}
{{- $sidecarEnv := dict "RANKS_PER_POD" "1" }}
{{- range $name, $value := $env }}
{{- if regexMatch "^(WEFT_|FI_|NCCL_SOCKET_IFNAME$)" $name }}{{ $_ := set $sidecarEnv $name $value }}{{ end }}
{{- end }}
metadata:
  # A mesh's proxy would sit in the data path.
  labels: {sidecar.istio.io/inject: "false"}
  annotations: {linkerd.io/inject: disabled}
spec:
  imagePullSecrets: [{{ range .Values.image.pullSecrets }}{name: {{ quote . }}}, {{ end }}]
  volumes:
    - {name: weft-package, emptyDir: {}}
    - {name: weft-socket, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
    {{- if $secure }}
    - name: weft-account
      projected:
        sources:
          - serviceAccountToken: {path: token, audience: weft, expirationSeconds: 3600}
          - downwardAPI:
              items:
                - {path: ca.crt, fieldRef: {fieldPath: "metadata.annotations['weft-ca']"}}
    {{- end }}
  initContainers:
    - name: weft-copy
      {{- include "weft.image" . | nindent 6 }}
      command: [cp, -R, /opt/weft/bin, /opt/weft/lib, /package/]
      volumeMounts:
        - {name: weft-package, mountPath: /package}
      # Equal requests and limits keep a Guaranteed pod so.
      resources:
        requests: {cpu: 250m, memory: 128Mi}
        limits: {cpu: 250m, memory: 128Mi}
      securityContext: &restricted
        runAsNonRoot: true
        runAsUser: 65532
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
    - name: weft-sidecar
      {{- include "weft.image" . | nindent 6 }}
      restartPolicy: Always
      command: [weftd, sidecar]
      args: ["--metrics=0.0.0.0:9470", "--expect-ranks=$(RANKS_PER_POD)"]
      ports:
        - {name: weft-metrics, containerPort: 9470}
      env:
        - &pod {name: WEFT_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
        - &node {name: WEFT_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
        {{- include "weft.env" $sidecarEnv | indent 8 }}
      volumeMounts:
        - &socket {name: weft-socket, mountPath: /run/weft}
        {{- if $secure }}
        - &account {name: weft-account, mountPath: /etc/weft/account, readOnly: true}
        {{- end }}
      # No readiness probe: a sidecar that restarts must not take the pod out of its Service.
      startupProbe:
        httpGet: {path: /readyz, port: weft-metrics}
        periodSeconds: 1
        failureThreshold: 60
      livenessProbe:
        httpGet: {path: /healthz, port: weft-metrics}
        timeoutSeconds: 5
        failureThreshold: 6
      resources:
        requests: {{ toJson $own.sidecar }}
        limits: {{ toJson $own.sidecar }}
      securityContext: *restricted
  containers:
    - env:
        - *pod
        - *node
        {{- include "weft.env" $env | indent 8 }}
      volumeMounts:
        - {name: weft-package, mountPath: /opt/weft, readOnly: true}
        - *socket
        {{- if $secure }}
        - *account
        {{- end }}
{{- end }}
