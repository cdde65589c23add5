services:
  db: { image: "db:${VERSION}", volumes: ["./init:/init"] }
