services:
  db: { image: "db:3" }
