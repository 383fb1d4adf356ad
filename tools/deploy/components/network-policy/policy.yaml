apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: weft-jobs}
spec:
  podSelector: &workers
    matchExpressions:
      - {key: weft-job, operator: Exists}
  policyTypes: [Ingress]
  ingress:
    # Any port, since NCCL's bootstrap and the launcher choose their own.
    - from:
        - podSelector: *workers
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: weft, app.kubernetes.io/component: reducer}
      ports:
        - {port: 20000, endPort: 20999}
    - from:
        - namespaceSelector: {}
      ports:
        - port: 9470
