apiVersion: batch/v1
kind: Job
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: trainer
          env:
            - {name: FI_PROVIDER, value: "efa"}
            # Otherwise Weft sets it, which can race with the trainer's other threads.
            - {name: RDMAV_FORK_SAFE, value: "1"}
            # CollNet would give up GPUDirect.
            - {name: NCCL_COLLNET_ENABLE, value: "0"}
          resources:
            limits:
              # The name and the count are your device plugin's.
              vpc.amazonaws.com/efa: 1
              # A pod gets only those it asks for. The trainer must also ask for CPU or memory.
              hugepages-2Mi: 5120Mi
