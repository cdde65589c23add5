services:
  web:
    command: serve --new
    ports: ["443:443", "80:80"]
    environment: { B: over, C: over }
    volumes: ["./new:/data"]
    dns: [8.8.8.8]
  added: { image: added }
