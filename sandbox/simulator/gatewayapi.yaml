# Stand-ins for the CRDs of GKE's Gateway. They have only some of the real fields and values, and so refuse more.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gateways.gateway.networking.k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, a stand-in"}
spec:
  group: gateway.networking.k8s.io
  scope: Namespaced
  names: {kind: Gateway, plural: gateways}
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
              required: [gatewayClassName, listeners]
              properties:
                gatewayClassName: {type: string, enum: [gke-l7-global-external-managed]}
                addresses:
                  type: array
                  items: {type: object, required: [value], properties: {type: {type: string, enum: [NamedAddress]}, value: {type: string}}}
                listeners:
                  type: array
                  items:
                    type: object
                    required: [name, protocol, port, tls]
                    properties:
                      name: {type: string}
                      protocol: {type: string, enum: [HTTPS]}
                      port: {type: integer}
                      tls:
                        type: object
                        required: [options]
                        properties:
                          mode: {type: string, enum: [Terminate]}
                          options: {type: object, properties: {networking.gke.io/pre-shared-certs: {type: string}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: httproutes.gateway.networking.k8s.io
  annotations: {api-approved.kubernetes.io: "unapproved, a stand-in"}
spec:
  group: gateway.networking.k8s.io
  scope: Namespaced
  names: {kind: HTTPRoute, plural: httproutes}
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
              properties:
                parentRefs: {type: array, items: {type: object, required: [name], properties: {name: {type: string}}}}
                hostnames: {type: array, items: {type: string, pattern: "^[a-z0-9][a-z0-9.-]*[a-z0-9]$"}}
                rules:
                  type: array
                  items:
                    type: object
                    properties:
                      backendRefs: {type: array, items: {type: object, required: [name, port], properties: {name: {type: string}, port: {type: integer}}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gcpbackendpolicies.networking.gke.io}
spec:
  group: networking.gke.io
  scope: Namespaced
  names: {kind: GCPBackendPolicy, plural: gcpbackendpolicies}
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
              required: [targetRef]
              properties:
                targetRef: {type: object, required: [group, kind, name], properties: {group: {type: string}, kind: {type: string}, name: {type: string}}}
                default:
                  type: object
                  properties:
                    timeoutSec: {type: integer, minimum: 1, maximum: 2147483647}
                    connectionDraining: {type: object, properties: {drainingTimeoutSec: {type: integer, minimum: 0, maximum: 3600}}}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: healthcheckpolicies.networking.gke.io}
spec:
  group: networking.gke.io
  scope: Namespaced
  names: {kind: HealthCheckPolicy, plural: healthcheckpolicies}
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
              required: [targetRef]
              properties:
                targetRef: {type: object, required: [group, kind, name], properties: {group: {type: string}, kind: {type: string}, name: {type: string}}}
                default:
                  type: object
                  properties:
                    config:
                      type: object
                      required: [type]
                      properties:
                        type: {type: string, enum: [HTTP]}
                        httpHealthCheck: {type: object, properties: {requestPath: {type: string}}}
