# Generated from internal/executor/kubernetes/kubeapi/calls.go by `go generate ./...`.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, patch, watch]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete, get, update]
  - apiGroups: ["coordination.k8s.io"]
    resources: [leases]
    verbs: [create, delete, list, patch, watch]
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
