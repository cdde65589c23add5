include: [database/compose.yaml]
services:
  web: { image: web, depends_on: [db] }
