# Writes to Postgres, Redis and a bucket with the credentials that it is given, and reads each back.
name: stores

resources:
  notes: { class: postgres.database }
  cache: { class: redis.server }
  files: { class: s3.bucket }

jobs:
  try-postgres:
    image: postgres:17
    env: { URL: "${resources.notes.url}" }
    entrypoint:
      - sh
      - -ec
      - |
        psql "$URL" -qtA -v ON_ERROR_STOP=1 -c "CREATE TABLE IF NOT EXISTS notes (note text)" \
          -c "INSERT INTO notes VALUES ('read back from Postgres')" -c "SELECT DISTINCT note FROM notes"
  try-redis:
    image: redis:8
    env: { HOST: "${resources.cache.host}", REDISCLI_AUTH: "${resources.cache.password}" }
    entrypoint: [sh, -ec, 'redis-cli -e -h "$HOST" set note "read back from Redis"; redis-cli -e -h "$HOST" get note']
  try-bucket:
    image: curlimages/curl:8.16.0
    env: { OBJECT: "${resources.files.endpoint}/${resources.files.bucket}/note" }
    mounts:
      /etc/curl.conf:
        text: |
          user = "${resources.files.access_key}:${resources.files.secret_key}"
          aws-sigv4 = "aws:amz:${resources.files.region}:s3"
          fail-with-body
          no-progress-meter
    entrypoint: [sh, -ec, 'curl -K /etc/curl.conf -X PUT -d "read back from the bucket" "$OBJECT"; curl -K /etc/curl.conf "$OBJECT"']

parameters:
  host: { default: db.internal, description: "For the environment `shared`: the Postgres server" }
  port: { default: 5432 }

environments:
  shared:
    override:
      secrets:
        admin: { env: POSTGRES_ADMIN_PASSWORD }
      resources:
        postgres:
          class: postgres.cluster
          provider: external
          with: { host: "${parameters.host}", port: "${parameters.port}", user: postgres, password: "${secrets.admin}" }
