apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../torch, trainjob.yaml]
patches:
  # The operator finds the container by this name.
  - target: {kind: Job}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/name, value: node}
replacements:
  - source: {kind: Job, fieldPath: spec.template}
    targets:
      - select: {kind: TrainingRuntime}
        fieldPaths: [spec.template.spec.replicatedJobs.0.template.spec.template]
