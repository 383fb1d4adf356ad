# Two pods run a checked allreduce. It needs no GPU, so it is the first thing to try.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [job.yaml]
components: [../../components/weft]
