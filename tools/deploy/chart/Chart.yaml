apiVersion: v2
name: weft
description: Weft's coordinator, reducers and webhook, with their monitoring
version: 0.2.0
appVersion: "0.2.0"
# Jobs run the sidecar as a native one.
kubeVersion: ">=1.29.0-0"
