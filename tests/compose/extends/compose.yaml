services:
  base: { image: app, environment: [A=base, B=base], ports: ["80"], command: one }
  middle: { extends: base, environment: [B=middle] }
  top:
    extends: { service: middle }
    command: two
    ports: !override ["81"]
