services:
  web:
    build: { target: production }
    labels: { b: "2" }
    healthcheck: { test: [CMD, two] }
    depends_on: { db: { condition: service_healthy } }
    volumes: ["./beside-the-first:/data"]
