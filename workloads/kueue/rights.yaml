# What the operator needs in order to keep the queues, in the stack's Kueue or in the cluster's own.
apiVersion: v1
kind: List
items:
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: modeltuning-queues}
    rules:
      - apiGroups: [kueue.x-k8s.io]
        resources: [clusterqueues, cohorts, localqueues, resourceflavors, workloadpriorityclasses]
        verbs: [list, create, patch, delete]
      - {apiGroups: [kueue.x-k8s.io], resources: [workloads], verbs: [list]}
      - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [modeltuning-queues], verbs: [get]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: modeltuning-queues}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: modeltuning-queues}
    subjects: [{kind: ServiceAccount, namespace: modeltuning-system, name: modeltuning-operator}]
