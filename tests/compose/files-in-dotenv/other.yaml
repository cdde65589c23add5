services:
  web: { restart: always }
