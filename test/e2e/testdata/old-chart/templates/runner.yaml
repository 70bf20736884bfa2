apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Values.serviceAccount.name }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Values.fullnameOverride }}
spec:
  selector:
    matchLabels: {app: {{ .Values.fullnameOverride }}}
  template:
    metadata:
      labels: {app: {{ .Values.fullnameOverride }}}
    spec:
      serviceAccountName: {{ .Values.serviceAccount.name }}
      terminationGracePeriodSeconds: 1
      containers: [{name: runner, image: "testbed.local/busybox:1", command: [sleep, inf]}]
