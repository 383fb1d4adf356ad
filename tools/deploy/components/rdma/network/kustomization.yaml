# With rdma, off the host's network: gives the pod an address on the RDMA device, which verbs needs
# to connect. It takes Multus.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: pod.yaml
    target: {kind: Job|StatefulSet|Deployment, labelSelector: weft-job}
