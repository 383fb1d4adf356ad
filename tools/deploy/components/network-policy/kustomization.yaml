# For a namespace that denies ingress by default: lets in what Weft's pods need.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources: [policy.yaml]
