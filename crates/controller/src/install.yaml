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
