services:
  short: { build: ./app }
  bare: { build: { dockerfile: Other.Dockerfile } }
  long:
    image: named
    platform: linux/amd64
    pull_policy: build
    build: { context: app, dockerfile: docker/Dockerfile, target: dev, args: [A=1, SET, UNSET] }
  mapped: { build: { context: ., args: { B: 2 } } }
