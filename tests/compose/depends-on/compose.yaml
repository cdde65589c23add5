services:
  db: { image: db }
  migrate: { image: app, depends_on: [db] }
  web:
    image: app
    depends_on:
      db: { condition: service_healthy }
      migrate: { condition: service_completed_successfully, required: false }
  linked: { image: app, links: ["db:database"] }
