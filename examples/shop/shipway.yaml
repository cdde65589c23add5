name: shop

parameters:
  port: { default: 8080, description: The port on this machine. 0 is any free one. }

resources:
  orders: { class: postgres.database }

x-database: &database
  PGHOST: ${resources.orders.host}
  PGPORT: ${resources.orders.port}
  PGDATABASE: ${resources.orders.name}
  PGUSER: ${resources.orders.user}
  PGPASSWORD: ${resources.orders.password}

jobs:
  migrate:
    build: ./app
    command: [psql, --set, ON_ERROR_STOP=1, --single-transaction, --file, /app/migrate.sql]
    env: *database

services:
  web:
    build: ./app
    requires: [jobs.migrate]
    env: *database
    ports:
      http: { port: 8080, publish: "${parameters.port}" }
    ready: { http: /cgi-bin/orders }

outputs:
  database: ${resources.orders.url}

environments:
  # shipway up -e cluster --context NAME --registry HOST/PATH; then shipway forward -e cluster --context NAME
  cluster: { target: kube }
