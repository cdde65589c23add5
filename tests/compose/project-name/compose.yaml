name: named-${SET}
services:
  web: { image: web, labels: { project: "${COMPOSE_PROJECT_NAME}" } }
