services:
  shell: { image: app, healthcheck: { test: "curl -f localhost || exit 1", interval: 5s, timeout: 3s, retries: 5, start_period: 1m30s } }
  words: { image: app, healthcheck: { test: [CMD, pg_isready, -U, app] } }
  none: { image: app, healthcheck: { test: [NONE] } }
  disabled: { image: app, healthcheck: { disable: true } }
