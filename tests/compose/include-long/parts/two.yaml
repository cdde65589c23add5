services:
  db: { restart: always }
