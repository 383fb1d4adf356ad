apiVersion: batch/v1
kind: Job
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: trainer
          # The operator sets PET_NNODES, but these two only in a job that has a Master.
          env:
            - {name: PET_MASTER_ADDR, value: train-worker-0}
            - name: PET_NODE_RANK
              valueFrom:
                fieldRef: {fieldPath: "metadata.labels['training.kubeflow.org/replica-index']"}
