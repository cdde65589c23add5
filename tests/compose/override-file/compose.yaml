services:
  web:
    image: web:1
    command: [serve, --old]
    ports: ["80:80"]
    environment: [A=base, B=base]
    volumes: ["./old:/data", "./kept:/kept"]
    dns: 1.1.1.1
