# What the operator itself needs, in every namespace.
- {apiGroups: [gitlab.k8s.alekc.dev], resources: [runners, multirunners], verbs: [get, list, patch, watch]}
- {apiGroups: [gitlab.k8s.alekc.dev], resources: [runners/status, multirunners/status, runners/finalizers, multirunners/finalizers], verbs: [update]}
- {apiGroups: [""], resources: [secrets], verbs: [create, get, list, patch, update, watch]}
- {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
- {apiGroups: [""], resources: [serviceaccounts], verbs: [create, get, list, update, watch]}
- {apiGroups: [""], resources: [pods], verbs: [delete, list, patch, watch]}
- {apiGroups: [apps], resources: [deployments], verbs: [create, delete, get, list, update, watch]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: [create, delete, get, list, update, watch]}
- {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
