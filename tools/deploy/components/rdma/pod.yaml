apiVersion: batch/v1
kind: Job
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: trainer
          env:
            - {name: FI_PROVIDER, value: "verbs;ofi_rxm"}
            # Otherwise Weft sets it, which can race with the trainer's other threads.
            - {name: RDMAV_FORK_SAFE, value: "1"}
            # CollNet would give up GPUDirect.
            - {name: NCCL_COLLNET_ENABLE, value: "0"}
          resources:
            # The name and the count are your device plugin's.
            limits: {rdma/hca: 1}
