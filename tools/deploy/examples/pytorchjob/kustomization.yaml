apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../torch, pytorchjob.yaml]
patches:
  - {path: launcher.yaml, target: {kind: Job}}
  # The operator finds the container by this name.
  - target: {kind: Job}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/name, value: pytorch}
replacements:
  - source: {kind: Job, fieldPath: spec.template}
    targets:
      - select: {kind: PyTorchJob}
        fieldPaths: [spec.pytorchReplicaSpecs.Worker.template]
