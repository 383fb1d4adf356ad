apiVersion: batch/v1
kind: Job
metadata: {name: any}
spec:
  template:
    spec:
      subdomain: compare
      containers:
        - name: trainer
          env:
            - {name: PET_NNODES, value: "4"}
            - {name: PET_MASTER_ADDR, value: compare-0.compare}
            - name: PET_NODE_RANK
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
          command:
            - sh
            - -ec
            - |
              env -u NCCL_NET_PLUGIN -u NCCL_NET -u NCCL_COLLNET_ENABLE torchrun /example/allreduce.py
              torchrun --master-port 29501 /example/allreduce.py
