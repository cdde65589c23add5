apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: { name: shipments.shipway.dev }
spec:
  group: shipway.dev
  scope: Namespaced
  names: { kind: Shipment, plural: shipments }
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: { status: {} }
      additionalPrinterColumns:
        - { name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status' }
        - { name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason' }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
      schema:
        openAPIV3Schema:
          type: object
          required: [spec]
          x-kubernetes-validations:
            - { rule: "self.metadata.name.matches('^[a-z]([a-z0-9-]{0,52}[a-z0-9])?$')", message: "the name has at most 54 lowercase letters, digits and hyphens, and starts with a letter" }
          properties:
            metadata: { type: object }
            spec:
              type: object
              required: [packages, serviceAccountName]
              properties:
                packages:
                  type: array
                  minItems: 1
                  items:
                    type: object
                    required: [from]
                    properties:
                      from: { type: string, pattern: "^oci://" }
                      parameters: { type: object, additionalProperties: { type: string } }
                      secretParameters:
                        type: object
                        additionalProperties:
                          type: object
                          required: [name, key]
                          properties: { name: { type: string }, key: { type: string } }
                variant: { type: string }
                layers: { type: array, items: { type: string } }
                acceptFirst: { type: boolean, default: false }
                pullPolicy: { type: string, enum: [always, missing, never], default: always }
                pullSecrets: { type: array, items: { type: string } }
                interval: { type: string, default: 5m, pattern: "^([0-9]+[smh])+$" }
                timeout: { type: string, default: 5m, pattern: "^([0-9]+[smh])+$" }
                prune: { type: boolean, default: true }
                force: { type: boolean, default: true }
                suspend: { type: boolean, default: false }
                serviceAccountName: { type: string, minLength: 1 }
            status: { type: object, x-kubernetes-preserve-unknown-fields: true, default: { observedGeneration: -1 } }
---
apiVersion: v1
kind: ServiceAccount
metadata: { name: shipway-controller }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: shipway-controller }
rules:
  - { apiGroups: [shipway.dev], resources: [shipments, shipments/status], verbs: [get, list, watch, patch] }
  - { apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch] }
  - { apiGroups: [""], resources: [namespaces], verbs: [get] }
  # All else is done as each Shipment's own account.
  - { apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate] }
