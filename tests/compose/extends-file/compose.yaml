services:
  web:
    extends: { file: common/base.yaml, service: app }
    volumes: ["./own:/own"]
