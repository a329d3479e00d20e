# What the webhook of GoogleCloudPlatform/gcs-fuse-csi-driver does to a pod, with its deployed defaults.
# A lone request is also the limit and a lone limit also the request, and "0" leaves the amount out.
metadata: {name: gke-gcsfuse-sidecar}
spec:
  reinvocationPolicy: Never
  matchConstraints:
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
  matchConditions:
    - name: asks-for-it
      expression: object.metadata.?annotations[?'gke-gcsfuse/volumes'].orValue('').lowerAscii() == 'true'
    - name: lacks-it
      expression: "!object.spec.?initContainers.orValue([]).exists(c, c.name == 'gke-gcsfuse-sidecar')"
  variables:
    - name: defaults
      expression: "{'cpu': '250m', 'memory': '256Mi', 'ephemeral-storage': '5Gi'}"
    - name: givenRequests
      expression: >-
        variables.defaults.transformMap(name, _, string(object.metadata.annotations[?'gke-gcsfuse/' + name + '-request'].orValue('')))
    - name: limits
      expression: >-
        variables.givenRequests
          .transformMap(name, request, string(object.metadata.annotations[?'gke-gcsfuse/' + name + '-limit'].orValue(request)))
          .transformMap(name, limit, limit != '' && quantity(limit).isGreaterThan(quantity('0')), limit)
    - name: requests
      expression: >-
        variables.givenRequests
          .transformMap(name, request, request != '' ? request : variables.limits[?name].orValue(variables.defaults[name]))
          .transformMap(name, request, quantity(request).isGreaterThan(quantity('0')), request)
  mutations:
    - patchType: JSONPatch
      jsonPatch:
        expression: >-
          (has(object.spec.initContainers) ? [] : [JSONPatch{op: 'add', path: '/spec/initContainers', value: []}]) +
          [JSONPatch{op: 'add', path: '/spec/initContainers/0', value: {
            'name': dyn('gke-gcsfuse-sidecar'),
            'image': dyn('gke.invalid/stand-in'),
            'restartPolicy': dyn('Always'),
            'resources': dyn({'requests': variables.requests, 'limits': variables.limits}),
            'securityContext': dyn({
              'allowPrivilegeEscalation': dyn(false), 'readOnlyRootFilesystem': dyn(true), 'capabilities': dyn({'drop': ['ALL']}),
              'runAsNonRoot': dyn(true), 'runAsUser': dyn(65534), 'runAsGroup': dyn(65534), 'seccompProfile': dyn({'type': 'RuntimeDefault'})
            })
          }}]
