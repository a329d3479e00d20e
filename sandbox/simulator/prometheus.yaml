# Stand-ins for two CRDs of Managed Prometheus. They have only some of Google's fields, and so refuse more.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: podmonitorings.monitoring.googleapis.com}
spec:
  group: monitoring.googleapis.com
  scope: Namespaced
  names: {kind: PodMonitoring, plural: podmonitorings}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [selector, endpoints]
              properties:
                selector:
                  type: object
                  properties:
                    matchLabels: {type: object, additionalProperties: {type: string}}
                endpoints:
                  type: array
                  minItems: 1
                  maxItems: 10
                  items:
                    type: object
                    required: [port, interval]
                    properties:
                      port: {x-kubernetes-int-or-string: true}
                      path: {type: string}
                      interval: {type: string, pattern: "^[0-9]+[smh]$"}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterrules.monitoring.googleapis.com}
spec:
  group: monitoring.googleapis.com
  scope: Cluster
  names: {kind: ClusterRules, plural: clusterrules, singular: clusterrules}
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [groups]
              properties:
                groups:
                  type: array
                  maxItems: 100
                  items:
                    type: object
                    required: [name, rules]
                    properties:
                      name: {type: string}
                      interval: {type: string, default: 1m, pattern: "^[0-9]+[smh]$"}
                      rules:
                        type: array
                        minItems: 1
                        maxItems: 100
                        items:
                          type: object
                          required: [expr]
                          x-kubernetes-validations:
                            - {rule: has(self.record) != has(self.alert)}
                            - {rule: has(self.alert) || !has(self.annotations)}
                          properties:
                            record: {type: string, pattern: "^[a-zA-Z_:][a-zA-Z0-9_:]*$"}
                            alert: {type: string}
                            expr: {type: string}
                            for: {type: string, pattern: "^[0-9]+[smh]$"}
                            annotations: {type: object, additionalProperties: {type: string}}
