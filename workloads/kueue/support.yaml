# All that Kueue's pod needs before it starts. Kueue derives the names of the Secret and the webhooks from the Service's.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: ConfigMap
    metadata: {namespace: modeltuning-system, name: kueue}
    data:
      config.yaml: |
        apiVersion: config.kueue.x-k8s.io/v1beta2
        kind: Configuration
        namespace: modeltuning-system
        # A private GKE cluster's firewall lets the control plane reach nodes only on 443 and 10250.
        webhook: {port: 10250, certDir: /var/run/kueue-certs}
        health: {healthProbeBindAddress: ":8081"}
        metrics: {bindAddress: "0"}
        leaderElection: {leaderElect: true, resourceNamespace: modeltuning-system}
        controller:
          groupKindConcurrency: {Job.batch: 5, Workload.kueue.x-k8s.io: 10, LocalQueue.kueue.x-k8s.io: 5, ClusterQueue.kueue.x-k8s.io: 5}
        integrations: {frameworks: [batch/job]}
        managedJobsNamespaceSelector: {matchLabels: {myorg.example.com/tenant: "true"}}
        # A borrower gives way to another only if it is left with at least as much.
        fairSharing: {preemptionStrategies: [LessThanOrEqualToFinalShare]}
        # For plain Jobs. The operator has its own limits for runs, the longest of which is 50 minutes.
        waitForPodsReady: {timeout: 1h}
        resources:
          # Each GPU counts against gpuQuota too, whichever pool it is in.
          transformations: [{input: nvidia.com/gpu, strategy: Retain, outputs: {myorg.example.com/gpu-quota: 1}}]
        # The first would need an aggregated API, whose outage keeps every namespace from being deleted.
        featureGates: {VisibilityOnDemand: false, MultiKueue: false}
  - apiVersion: v1
    kind: Secret
    metadata: {namespace: modeltuning-system, name: kueue-webhook-server-cert}
  - apiVersion: v1
    kind: Service
    metadata: {namespace: modeltuning-system, name: kueue-webhook-service, annotations: {pulumi.com/skipAwait: "true"}}
    spec:
      type: ClusterIP
      selector: {app.kubernetes.io/name: kueue}
      ports: [{name: webhook, port: 443, targetPort: 10250}]
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {namespace: modeltuning-system, name: kueue}
    spec:
      podSelector: {matchLabels: {app.kubernetes.io/name: kueue}}
      policyTypes: [Ingress]
      ingress: [{ports: [{protocol: TCP, port: 10250}]}]

  # This is the only webhook that refuses anything while Kueue is down: a member's new Job with GPUs, which would jump the line.
  # The operator's Jobs need no webhook, since they are made as Kueue wants them.
  - apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    metadata: {name: kueue-mutating-webhook-configuration}
    webhooks:
      - name: jobs.kueue.myorg.example.com
        admissionReviewVersions: [v1]
        sideEffects: None
        failurePolicy: Fail
        clientConfig: {service: {namespace: modeltuning-system, name: kueue-webhook-service, path: /mutate-batch-v1-job}}
        rules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE], scope: Namespaced}]
        namespaceSelector: {matchLabels: {myorg.example.com/tenant: "true"}}
        matchConditions:
          - name: not-the-operators
            expression: request.userInfo.username != 'system:serviceaccount:modeltuning-system:modeltuning-operator'
          - name: has-gpus
            expression: >-
              (object.spec.template.spec.containers + object.spec.template.spec.?initContainers.orValue([]))
              .exists(c, c.?resources.?limits[?'nvidia.com/gpu'].hasValue())
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    metadata: {name: kueue-validating-webhook-configuration}
    webhooks:
      - name: jobs.kueue.myorg.example.com
        admissionReviewVersions: [v1]
        sideEffects: None
        failurePolicy: Ignore
        timeoutSeconds: 3
        clientConfig: {service: {namespace: modeltuning-system, name: kueue-webhook-service, path: /validate-batch-v1-job}}
        rules: [{apiGroups: [batch], apiVersions: [v1], resources: [jobs], operations: [CREATE, UPDATE], scope: Namespaced}]
        namespaceSelector: {matchLabels: {myorg.example.com/tenant: "true"}}
        objectSelector:
          matchExpressions: [{key: kueue.x-k8s.io/queue-name, operator: Exists}, {key: myorg.example.com/kueue, operator: DoesNotExist}]
      - name: queues.kueue.myorg.example.com
        admissionReviewVersions: [v1]
        sideEffects: None
        failurePolicy: Ignore
        timeoutSeconds: 3
        clientConfig: {service: {namespace: modeltuning-system, name: kueue-webhook-service, path: /validate-kueue-x-k8s-io-v1beta2-clusterqueue}}
        rules: [{apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [clusterqueues], operations: [CREATE, UPDATE], scope: Cluster}]
        objectSelector: {matchLabels: {myorg.example.com/kueue: "true"}}

  - apiVersion: v1
    kind: ServiceAccount
    metadata: {namespace: modeltuning-system, name: kueue}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    metadata: {name: modeltuning-kueue}
    rules:
      - {apiGroups: [kueue.x-k8s.io], resources: ["*"], verbs: [get, list, watch, create, update, patch, delete]}
      - {apiGroups: [batch], resources: [jobs, jobs/finalizers, jobs/status], verbs: [get, list, watch, update, patch]}
      - {apiGroups: [""], resources: [limitranges, namespaces, nodes, pods], verbs: [get, list, watch]}
      - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [get, list, watch]}
      - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [get, list, watch]}
      - {apiGroups: [resource.k8s.io], resources: [deviceclasses, resourceclaims, resourceclaimtemplates, resourceslices], verbs: [get, list, watch]}
      - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
      # GKE has this kind, and Kueue then watches it and its companions, although the stack makes none.
      - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [get, list, watch]}
      - {apiGroups: [""], resources: [podtemplates], verbs: [get, list, watch]}
      # It writes its certificate into these.
      - apiGroups: [admissionregistration.k8s.io, apiextensions.k8s.io]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations, customresourcedefinitions]
        verbs: [list, watch]
      - apiGroups: [admissionregistration.k8s.io, apiextensions.k8s.io]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations, customresourcedefinitions]
        resourceNames:
          - kueue-mutating-webhook-configuration
          - kueue-validating-webhook-configuration
          - clusterqueues.kueue.x-k8s.io
          - cohorts.kueue.x-k8s.io
          - localqueues.kueue.x-k8s.io
          - workloads.kueue.x-k8s.io
        verbs: [get, update]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRoleBinding
    metadata: {name: modeltuning-kueue}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: modeltuning-kueue}
    subjects: [{kind: ServiceAccount, namespace: modeltuning-system, name: kueue}]
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    metadata: {namespace: modeltuning-system, name: kueue}
    rules:
      - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, update]}
      - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
      - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    metadata: {namespace: modeltuning-system, name: kueue}
    roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kueue}
    subjects: [{kind: ServiceAccount, namespace: modeltuning-system, name: kueue}]
