# Times stock NCCL and then Weft on the same four nodes. The figures are in the first pod's log.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../torch, compare.yaml]
patches:
  - {path: launcher.yaml, target: {kind: Job, name: train}}
replacements:
  - source: {kind: Job, name: train, fieldPath: spec.template}
    targets:
      - select: {kind: Job, name: compare}
        fieldPaths: [spec.template]
