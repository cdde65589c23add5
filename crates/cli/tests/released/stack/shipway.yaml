# What the first release deployed to make the files beside this folder. `cargo xtask upgrade` deploys it too.
name: shop
parameters: { version: three }
secrets:
  session: { generate: {} }
volumes:
  uploads: {}
resources:
  orders: { class: postgres.database }
  cache: { class: redis.server }
  files: { class: s3.bucket }
jobs:
  seed:
    image: postgres:17
    env: { URL: "${resources.orders.url}" }
    entrypoint:
      - sh
      - -c
      - psql "$URL" -c "CREATE TABLE IF NOT EXISTS seeds (seed text); INSERT INTO seeds VALUES ('seed')"
x-idle: &idle
  entrypoint: [sh, -c, "trap exit TERM; sleep 100000 & wait"]
services:
  web:
    image: busybox:1.37
    requires: [jobs.seed]
    command: [sh, -c, "echo $VERSION >/tmp/index.html; httpd -p 8080 -h /tmp; trap exit TERM; sleep 100000 & wait"]
    ports: { http: 8080 }
    env: { VERSION: "${parameters.version}", SESSION: "${secrets.session}" }
    mounts: { /data: { volume: uploads } }
  psql:
    <<: *idle
    image: postgres:17
    env: { URL: "${resources.orders.url}" }
  redis:
    <<: *idle
    image: redis:8
    env: { REDISCLI_AUTH: "${resources.cache.password}" }
  curl:
    <<: *idle
    image: curlimages/curl:8.16.0
    env: { OBJECT: "${resources.files.endpoint}/${resources.files.bucket}/note" }
    mounts:
      /etc/curl.conf:
        text: |
          user = "${resources.files.access_key}:${resources.files.secret_key}"
          aws-sigv4 = "aws:amz:${resources.files.region}:s3"
          fail-with-body
          no-progress-meter
