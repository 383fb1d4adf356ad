# The GPU examples' pod, with Weft added. Each of them copies it to where its launcher wants it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
components: [../../components/weft]
configMapGenerator:
  - name: weft-example
    files: [allreduce.py]
    options: {disableNameSuffixHash: true}
