apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../torch, jobset.yaml]
patches:
  - {path: launcher.yaml, target: {kind: Job}}
replacements:
  - source: {kind: Job, fieldPath: spec.template}
    targets:
      - select: {kind: JobSet}
        fieldPaths: [spec.replicatedJobs.0.template.spec.template]
