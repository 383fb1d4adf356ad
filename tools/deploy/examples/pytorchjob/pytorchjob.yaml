apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata: {name: train}
spec:
  nprocPerNode: "1"
  pytorchReplicaSpecs:
    Master: {replicas: 1, restartPolicy: Never, template: {}}
    Worker: {replicas: 3, restartPolicy: Never, template: {}}
