apiVersion: batch/v1
kind: Job
metadata: {name: any}
spec:
  template:
    metadata:
      # The name is your NetworkAttachmentDefinition's.
      annotations: {k8s.v1.cni.cncf.io/networks: rdma}
