apiVersion: batch/v1
kind: Job
metadata: {name: any}
spec:
  template:
    spec:
      containers:
        - name: trainer
          securityContext:
            capabilities: {add: [IPC_LOCK]}
