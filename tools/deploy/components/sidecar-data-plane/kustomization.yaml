# After ../weft: libweft's collectives run in the sidecar. The NCCL plugin's do not.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: pod.yaml
    target: {kind: Job|StatefulSet|Deployment, labelSelector: weft-job}
