apiVersion: v2
name: berth
description: A GitLab CI runner for fleets, as managers or as their operator
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
