# With these the operator takes the finalizers off Workloads once the stack's own Kueue has gone.
apiVersion: v1
kind: List
items:
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: modeltuning-kueue-cleanup}
    rules:
      - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [patch]}
      - {apiGroups: [apps], resources: [deployments], resourceNames: [kueue], verbs: [get]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: modeltuning-kueue-cleanup}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: modeltuning-kueue-cleanup}
    subjects: [{kind: ServiceAccount, namespace: modeltuning-system, name: modeltuning-operator}]
