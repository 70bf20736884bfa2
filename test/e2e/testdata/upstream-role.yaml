# The rights that gitlab-runner's Kubernetes executor needs with its default settings.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, delete, get, list, watch]}
  - {apiGroups: [""], resources: [pods/attach, pods/exec], verbs: [create, delete, get, patch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get, list]}
  - {apiGroups: [""], resources: [secrets], verbs: [create, delete, get, update]}
  - {apiGroups: [""], resources: [serviceaccounts], verbs: [get]}
  - {apiGroups: [""], resources: [services], verbs: [create, get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
