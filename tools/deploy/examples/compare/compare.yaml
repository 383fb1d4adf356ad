apiVersion: v1
kind: Service
metadata: {name: compare}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {batch.kubernetes.io/job-name: compare}
---
apiVersion: batch/v1
kind: Job
metadata: {name: compare}
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template: {}
