services:
  app:
    image: app
    container_name: the-app
    hostname: app-host
    restart: on-failure:3
    stop_signal: SIGINT
    stop_grace_period: 20s
    init: true
    read_only: true
    cap_add: [NET_ADMIN]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    tmpfs: /run
    extra_hosts: ["one:10.0.0.1", "two=10.0.0.2", "host.docker.internal:host-gateway", "six=[::1]"]
    ulimits: { nproc: 512, nofile: { soft: 1024, hard: 4096 } }
    sysctls: [net.core.somaxconn=1024]
    labels: [a.b=c, bare]
    logging: { driver: local }
    deploy: { replicas: 1, resources: { limits: { cpus: "0.5", memory: "1048576" } } }
  mapped: { image: app, extra_hosts: { one: 10.0.0.1, many: [10.0.0.2, 10.0.0.3] }, tmpfs: [/a, "/b:size=1m"], sysctls: { net.ipv4.ip_forward: 1 } }
