services:
  db: { image: "db:${VERSION}", volumes: ["./init:/init", "data:/data"] }
volumes: { data: {} }
