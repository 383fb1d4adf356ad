image:
  repository: weft
  # If empty, the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Either wildcard, 0.0.0.0 or "[::]", means both IPv4 and IPv6.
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
  # On one node, a reducer and a worker share a link. `required` forbids that both ways, so a job
  # stays Pending if reducers hold the nodes that it needs.
  antiAffinity: preferred
  drainSeconds: 25
  maxUnavailable: 1
  hostNetwork: false
  # Such as {vpc.amazonaws.com/efa: 1, hugepages-2Mi: 5120Mi}.
  devices: {}
  # For the pods, such as {k8s.v1.cni.cncf.io/networks: rdma}.
  annotations: {}
  # Such as {FI_PROVIDER: efa}.
  env: {}
  nodeSelector: {}
  tolerations: []

# Adds Weft to each new pod that has the label weft-job.
webhook:
  # Without it the chart makes nothing outside its namespace, and jobs need components/weft.
  enabled: true
  # A selector of the namespaces to serve. If empty, networkPolicy.jobNamespaces.
  namespaces: {}
  # For the jobs' containers, such as {WEFT_LINK_SPEED: 25G} or {NCCL_COLLNET_ENABLE: 0}.
  # These replace Weft's defaults, and a container's own replace these.
  env: {}
  # Each job's sidecar. Under WEFT_PROGRESS=sidecar it needs about 2 cores and 2Gi.
  sidecar: {cpu: 250m, memory: 128Mi}
  replicas: 2
  # The API server must be able to reach this port of a pod.
  port: 9443
  metricsPort: 9473
  cpu: 250m
  memory: 128Mi
  nodeSelector: {}
  tolerations: []
  # A Secret with tls.crt and tls.key for RELEASE-webhook.NAMESPACE.svc. If empty, the chart makes it.
  tlsSecret: ""
  # With tlsSecret, give its CA as PEM, or annotations that make something else fill it in, such as
  # {cert-manager.io/inject-ca-from: weft/my-certificate}.
  caBundle: ""
  annotations: {}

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
  # Where jobs and reducers on the host's network, or outside the cluster, may connect from, such as
  # [{cidr: 10.0.0.0/16}]. Empty means anywhere, unless security is off or jobNamespaces is set.
  ipBlocks: []
  # Where such scrapers may connect from. Empty means nowhere.
  monitoringIpBlocks: []
