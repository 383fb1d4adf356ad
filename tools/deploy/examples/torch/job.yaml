apiVersion: batch/v1
kind: Job
metadata:
  name: train
  labels: {weft-job: train}
  annotations: {config.kubernetes.io/local-config: "true"}
spec:
  template:
    metadata:
      labels: {weft-job: train}
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: script, configMap: {name: weft-example}}
      containers:
        - name: trainer
          image: pytorch/pytorch:2.11.0-cuda12.8-cudnn9-runtime
          # torchrun takes the nodes and its place among them from PET_ variables.
          command: [torchrun, /example/allreduce.py]
          volumeMounts:
            - {name: script, mountPath: /example}
          resources:
            limits: {cpu: "8", memory: 16Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
