image:
  repository: weft
  # If empty, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Use "[::]" in an IPv6 cluster.
bindAddress: 0.0.0.0

security:
  # Mutual TLS and tokens. Without them, whoever reaches the coordinator can abort any job.
  enabled: true
  # Secrets with ca.crt, tls.crt and tls.key. Name both or neither. If neither, the chart makes them.
  serverTlsSecret: ""
  clientTlsSecret: ""
  # A Secret with read, act, reducer and job-key. If empty, the chart makes it.
  tokensSecret: ""

coordinator:
  port: 7470
  metricsPort: 9471
  cpu: "1"
  memory: 1Gi
  nodeSelector: {}
  tolerations: []

reducers:
  replicas: 2
  metricsPort: 9472
  # Each core sums about 12 Gbit/s: see reducers.md.
  cpu: "4"
  memory: 4Gi
  # What all leases together may take. Keep it below `memory`.
  leaseMemory: 3G
  # Such as 25G. A pod's virtual NIC reports a speed that is not its node's.
  linkSpeed: ""
  ports: {first: 20000, last: 20999}
  # `required` keeps reducers and workers off each other's nodes, where they would share a link.
  antiAffinity: required
  drainSeconds: 25
  maxUnavailable: 1
  hostNetwork: false
  # Such as {vpc.amazonaws.com/efa: 1}.
  devices: {}
  # Such as {FI_PROVIDER: efa}.
  env: {}
  nodeSelector: {}
  tolerations: []

monitoring:
  # These two are made where the Prometheus Operator's types exist.
  podMonitor: true
  rules: true
  # For the selectors of your Prometheus, such as {release: kube-prometheus-stack}.
  labels: {}
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: true

networkPolicy:
  enabled: true
  # The namespaces whose jobs may connect, and those that may scrape. Empty means all.
  jobNamespaces: {}
  monitoringNamespaces: {}
