apiVersion: batch/v1
kind: Job
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: trainer
          env:
            - {name: PET_NNODES, value: "4"}
            - {name: PET_MASTER_ADDR, value: train-workers-0-0.train}
            - name: PET_NODE_RANK
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
