# After ../weft: runs over InfiniBand or RoCE. The trainer's image must bring a libfabric built for it.
# Most clusters also need network/, and either ipc-lock/ or a higher limit on locked memory.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: pod.yaml
    target: {kind: Job|StatefulSet|Deployment, labelSelector: weft-job}
