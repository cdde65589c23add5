services:
  web: { image: web, container_name: "${COMPOSE_PROJECT_NAME}-web" }
  tools: { image: tools, profiles: [tools] }
