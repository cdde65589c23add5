services:
  web:
    build: ./web
    labels: [a=1]
    healthcheck: { test: [CMD, one], interval: 5s }
    depends_on: [db]
  db: { image: db }
