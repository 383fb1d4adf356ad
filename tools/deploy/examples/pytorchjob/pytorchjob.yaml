apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: train}
spec:
  nprocPerNode: "1"
  pytorchReplicaSpecs:
    # With a Master, the operator gives each worker an init container that is not restricted.
    Worker: {replicas: 4, restartPolicy: Never, template: {}}
