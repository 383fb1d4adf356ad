# Two pods run a checked allreduce. It needs no GPU, so it is the first thing to try.
apiVersion: batch/v1
kind: Job
metadata: {name: hello}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  backoffLimit: 0
  template:
    metadata:
      labels: {weft-job: "true"}
    spec:
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          # The label brings /opt/weft.
          image: debian:12-slim
          command: [/opt/weft/bin/weft-bench, "--sizes=8,1M,16M", --hold=15]
          env:
            - {name: WORLD_SIZE, value: "2"}
            - name: RANK
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
          resources:
            limits: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
