# What KWOK does in place of the kubelets. It runs no container, and leaves the status of local pods alone.
# The query that tells those is filled in when the cluster is made.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: node-ready}
spec:
  resourceRef: {apiGroup: v1, kind: Node}
  selector:
    matchExpressions:
      - {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: NotIn, values: ["True"]}
  next:
    statusTemplate: |
      phase: Running
      conditions:
        - {type: Ready, status: "True", reason: KubeletReady, lastHeartbeatTime: "{{ Now }}", lastTransitionTime: "{{ Now }}"}
      addresses: [{type: InternalIP, address: 127.0.0.1}]
      nodeInfo: {kubeletVersion: simulated, operatingSystem: linux, architecture: amd64}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-start}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: 'IS_LOCAL_POD', operator: In, values: ["false"]}
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: '.metadata.annotations["sandbox.myorg.example.com/manual"]', operator: NotIn, values: ["true"]}
      - {key: '.metadata.labels["myorg.example.com/preparation"]', operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Pending]}
  next:
    statusTemplate: |
      {{ $now := Now }}
      phase: Running
      startTime: "{{ $now }}"
      hostIP: 127.0.0.1
      podIP: {{ PodIPWith .spec.nodeName false .metadata.uid .metadata.name .metadata.namespace }}
      conditions:
        - {type: Initialized, status: "True", lastTransitionTime: "{{ $now }}"}
        - {type: ContainersReady, status: "True", lastTransitionTime: "{{ $now }}"}
        - {type: Ready, status: "True", lastTransitionTime: "{{ $now }}"}
      initContainerStatuses:
      {{ range .spec.initContainers }}
        - name: {{ Quote .name }}
          image: {{ Quote .image }}
          ready: true
          {{ if eq (or .restartPolicy "") "Always" }}
          started: true
          state: {running: {startedAt: "{{ $now }}"}}
          {{ else }}
          state: {terminated: {exitCode: 0, reason: Completed, startedAt: "{{ $now }}", finishedAt: "{{ $now }}"}}
          {{ end }}
      {{ end }}
      containerStatuses:
      {{ range .spec.containers }}
        - {name: {{ Quote .name }}, image: {{ Quote .image }}, ready: true, started: true, state: {running: {startedAt: "{{ $now }}"}}}
      {{ end }}
---
# A simulated pod that prepares a run's data has none to read, and succeeds at once.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-prepare}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: 'IS_LOCAL_POD', operator: In, values: ["false"]}
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: '.metadata.annotations["sandbox.myorg.example.com/manual-preparation"]', operator: NotIn, values: ["true"]}
      - {key: '.metadata.labels["myorg.example.com/preparation"]', operator: Exists}
      - {key: .status.phase, operator: In, values: [Pending]}
  next:
    statusTemplate: |
      {{ $now := Now }}
      phase: Succeeded
      startTime: "{{ $now }}"
      containerStatuses:
      {{ range .spec.containers }}
        - name: {{ Quote .name }}
          image: {{ Quote .image }}
          state: {terminated: {exitCode: 0, reason: Completed, startedAt: "{{ $now }}", finishedAt: "{{ $now }}"}}
      {{ end }}
---
# The node controller marks pods unready when their node falls silent. A kubelet that is back undoes that.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-ready-again}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: 'IS_LOCAL_POD', operator: In, values: ["false"]}
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Running]}
      - {key: .spec.restartPolicy, operator: In, values: [Always]}
      - {key: '.status.conditions.[] | select(.type == "Ready") | .status', operator: In, values: ["False"]}
  next:
    statusTemplate: |
      conditions:
        - {type: Ready, status: "True", lastTransitionTime: "{{ Now }}"}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-succeed}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: 'IS_LOCAL_POD', operator: In, values: ["false"]}
      - {key: .metadata.deletionTimestamp, operator: DoesNotExist}
      - {key: '.metadata.annotations["sandbox.myorg.example.com/manual"]', operator: NotIn, values: ["true"]}
      - {key: '.metadata.labels["myorg.example.com/preparation"]', operator: DoesNotExist}
      - {key: .status.phase, operator: In, values: [Running]}
      - {key: .spec.restartPolicy, operator: In, values: [Never, OnFailure]}
  delay:
    durationMilliseconds: 2000
    durationFrom: {expressionFrom: '.metadata.annotations["sandbox.myorg.example.com/run-for"]'}
  next:
    statusTemplate: |
      {{ $now := Now }}
      phase: Succeeded
      conditions:
        - {type: ContainersReady, status: "False", reason: PodCompleted, lastTransitionTime: "{{ $now }}"}
        - {type: Ready, status: "False", reason: PodCompleted, lastTransitionTime: "{{ $now }}"}
      containerStatuses:
      {{ range .spec.containers }}
        - name: {{ Quote .name }}
          image: {{ Quote .image }}
          state: {terminated: {exitCode: 0, reason: Completed, startedAt: "{{ $.status.startTime }}", finishedAt: "{{ $now }}"}}
      {{ end }}
---
# A kubelet gives a deleted pod a final phase before it lets go, and the Job controller waits for that.
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-terminate}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: 'IS_LOCAL_POD', operator: In, values: ["false"]}
      - {key: .metadata.deletionTimestamp, operator: Exists}
      - {key: .status.phase, operator: NotIn, values: [Succeeded, Failed]}
  delay:
    durationMilliseconds: 0
    durationFrom: {expressionFrom: '.metadata.annotations["sandbox.myorg.example.com/stop-after"]'}
  next:
    statusTemplate: |
      {{ $now := Now }}
      phase: Failed
      conditions:
        - {type: ContainersReady, status: "False", reason: PodFailed, lastTransitionTime: "{{ $now }}"}
        - {type: Ready, status: "False", reason: PodFailed, lastTransitionTime: "{{ $now }}"}
      containerStatuses:
      {{ range .spec.containers }}
        - {name: {{ Quote .name }}, image: {{ Quote .image }}, state: {terminated: {exitCode: 143, reason: Error, finishedAt: "{{ $now }}"}}}
      {{ end }}
---
apiVersion: kwok.x-k8s.io/v1alpha1
kind: Stage
metadata: {name: pod-remove}
spec:
  resourceRef: {apiGroup: v1, kind: Pod}
  selector:
    matchExpressions:
      - {key: .metadata.deletionTimestamp, operator: Exists}
      - {key: .status.phase, operator: In, values: [Succeeded, Failed]}
  next: {delete: true}
