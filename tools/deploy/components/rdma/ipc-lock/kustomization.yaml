# With rdma or efa: lets a trainer that runs as root pin memory beyond the node's limit. It does
# nothing for other users, and only the privileged Pod Security level admits it.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: pod.yaml
    target: {kind: Job|StatefulSet|Deployment, labelSelector: weft-job}
