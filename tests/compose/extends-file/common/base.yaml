services:
  root: { build: ., env_file: base.env }
  app: { extends: root, volumes: ["./theirs:/theirs"] }
