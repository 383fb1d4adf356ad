apiVersion: batch/v1
kind: Job
metadata: {name: any}
spec:
  template:
    metadata:
      # A mesh's proxy would sit in the data path.
      labels: {sidecar.istio.io/inject: "false"}
      annotations: {linkerd.io/inject: disabled}
    spec:
      volumes:
        - {name: weft-package, emptyDir: {}}
        - {name: weft-socket, emptyDir: {medium: Memory, sizeLimit: 1Mi}}
        - {name: weft-tls, secret: {secretName: weft-client-tls}}
        - {name: weft-tokens, secret: {secretName: weft-job-tokens}}
      initContainers:
        - name: weft-copy
          image: weft:0.2.0
          command: [cp, -R, /opt/weft/bin, /opt/weft/lib, /package/]
          volumeMounts:
            - {name: weft-package, mountPath: /package}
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
          image: weft:0.2.0
          restartPolicy: Always
          command: [weftd, sidecar]
          args: ["--metrics=0.0.0.0:9470", "--expect-ranks=$(RANKS_PER_POD)"]
          ports:
            - {name: weft-metrics, containerPort: 9470}
          env:
            - &job {name: WEFT_JOB, valueFrom: {fieldRef: {fieldPath: "metadata.labels['weft-job']"}}}
            - &pod {name: WEFT_POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - &node {name: WEFT_NODE, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - &coordinator {name: WEFT_COORDINATOR, value: "weft.weft.svc:7470"}
            - &tls {name: WEFT_TLS_DIR, value: /etc/weft/tls}
            - &token {name: WEFT_TOKEN_FILE, value: "/etc/weft/tokens/$(WEFT_JOB)"}
            - &ports {name: WEFT_PORTS, value: 20000-20999}
            - {name: RANKS_PER_POD, value: "1"}
          volumeMounts:
            - &socket {name: weft-socket, mountPath: /run/weft}
            - &tls-files {name: weft-tls, mountPath: /etc/weft/tls, readOnly: true}
            - &token-files {name: weft-tokens, mountPath: /etc/weft/tokens, readOnly: true}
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
            requests: {cpu: 250m, memory: 128Mi}
            limits: {cpu: 250m, memory: 128Mi}
          securityContext: *restricted
      containers:
        - name: trainer
          env:
            - *job
            - *pod
            - *node
            - *coordinator
            - *tls
            - *token
            - *ports
            - {name: NCCL_NET_PLUGIN, value: /opt/weft/lib/libnccl-net-weft.so}
            - {name: NCCL_NET, value: weft}
            - {name: NCCL_COLLNET_ENABLE, value: "1"}
          volumeMounts:
            - {name: weft-package, mountPath: /opt/weft, readOnly: true}
            - *socket
            - *tls-files
            - *token-files
