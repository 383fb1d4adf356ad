# After ../weft: runs over EFA. The trainer's image must bring a libfabric built for it.
# Weft looks under /opt/amazon/efa by itself. Setting LD_LIBRARY_PATH would replace the image's.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
  - path: pod.yaml
    target: {kind: Job|StatefulSet|Deployment, labelSelector: weft-job}
