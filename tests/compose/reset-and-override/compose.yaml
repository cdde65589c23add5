services:
  web:
    image: web
    ports: ["80:80"]
    volumes: ["./a:/a"]
    environment: { A: a, B: b }
    labels: { example.com/tier: web, kept: "yes" }
    command: old
  gone: { image: gone }
