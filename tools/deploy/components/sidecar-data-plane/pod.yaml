apiVersion: batch/v1
kind: Job
metadata: {name: any}
spec:
  template:
    spec:
      initContainers:
        - name: weft-copy
        - name: weft-sidecar
          resources:
            requests: {cpu: "2", memory: 2Gi}
            limits: {cpu: "2", memory: 2Gi}
      containers:
        - name: trainer
          env:
            - {name: WEFT_PROGRESS, value: sidecar}
