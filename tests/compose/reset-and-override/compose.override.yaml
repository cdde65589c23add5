services:
  web:
    ports: !override ["8080:80"]
    volumes: !reset []
    command: !reset null
    labels: { example.com/tier: !reset null }
    environment:
      A: !reset null
  gone: !reset null
