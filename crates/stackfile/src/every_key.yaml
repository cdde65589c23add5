# Uses each key of the grammar. A test checks that, and that none is lost in decoding.
name: every
version: 1.0.0
program: { command: [python3, stack.py] }
packages:
  base: { from: oci://example.com/base:1, parameters: { a: b }, trusted: true, key: cosign.pub, override: { outputs: { a: b } }, only: [docker] }
variants: { eks: {} }
parameters:
  count: { default: 2, description: how many, secret: false }
secrets:
  a: { env: A, optional: true, only: [docker] }
  b: { file: b.txt, key: B }
  c: { command: [print, c] }
  d: { generate: { bytes: 8, format: base32 } }
volumes:
  data: { was: old, size: 1Gi, protect: true, only: [docker], kube: { storageClassName: fast } }
resources:
  queue:
    class: queue
    was: old
    provider: own
    with: { partitions: 4 }
    inputs: { store: other }
    requires: [jobs.prepare]
    protect: true
    only: [docker]
jobs:
  prepare: { image: tool, manual: true, schedule: "@daily" }
services:
  api:
    build: { context: api, dockerfile: Other, target: last, args: { A: b } }
    entrypoint: [api]
    command: [serve]
    workdir: /srv
    user: "1000"
    env: { A: "${secrets.a}" }
    mounts:
      /a: { volume: data, readOnly: true }
      /b: { file: b }
      /c: { text: c }
      /d: { secret: d }
      /e: { temporary: true }
    limits: { cpu: "1", memory: 1Gi }
    requests: { cpu: "0.5", memory: 1Mi }
    init: [{ name: first, image: tool }]
    sidecars: [{ name: beside, image: tool }]
    requires: [jobs.prepare]
    uses: [queue]
    after: [services.other]
    platform: linux/amd64
    stopTimeout: 5s
    timeout: 60s
    only: [docker]
    replicas: 1
    ports:
      dns: { port: 53, protocol: udp }
      http:
        port: 80
        publish: 0.0.0.0:8080
        ingress: { host: a.example.com, path: /a, class: edge, tls: cert, annotations: { a: b } }
    ready: { http: /, port: http }
    live: { tcp: http }
    docker: { init: true }
  third: { image: tool, ready: { running: true }, live: { healthcheck: true } }
  other: { image: tool, ready: { exec: [check] } }
manifests:
  plain: { path: k8s, layer: infra, key: extra, substitute: true, force: false, prune: false, protect: true, timeout: 9s, only: [docker] }
  overlay: { kustomize: k8s, force: true, prune: true, requires: [manifests.plain] }
  chart:
    force: true
    prune: true
    helm:
      chart: app
      repo: https://charts.example.com
      version: 1.2.3
      release: app
      namespace: apps
      values: { size: 2 }
      valuesFiles: [values.yaml]
      kubeVersion: v1.30.0
      apiVersions: [example.com/v1]
      skipHooks: [cleanup]
ops:
  dns: { type: record, spec: { size: 1 }, requires: [services.api], protect: true, timeout: 5s, only: [docker] }
outputs:
  address: ${services.api.http}
classes:
  queue: { outputs: { url: string, token: secret? }, default: own }
providers:
  own:
    class: queue
    with: { type: object }
    immutable: [partitions]
    inputs: { store: { class: postgres.database, default: store } }
    storedIn: store
    secrets: { token: { generate: { bytes: 8, format: hex } } }
    volumes: { data: {} }
    resources: { cache: { class: redis.server } }
    jobs: { seed: { image: tool } }
    services: { server: { image: tool } }
    ensure: { image: tool, timeout: 10s }
    delete: { local: [tool], env: { A: b } }
    prepare: { image: tool }
    ops: { check: { type: any } }
    outputs: { url: somewhere }
environments:
  prod:
    target: kube
    context: prod
    namespace: every
    registry: registry.example.com/every
    infraContext: infra
    infraNamespace: cloud
    pullSecret: registry
    protect: true
    parameters: { count: 3 }
    override: { outputs: { address: null } }
