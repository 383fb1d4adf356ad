apiVersion: v2
name: weft
description: Weft's coordinator and reducers, with their monitoring
version: 0.1.0
appVersion: "0.1.0"
# Jobs run the sidecar as a native one.
kubeVersion: ">=1.29.0-0"
