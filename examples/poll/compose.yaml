# A Compose file as teams write them. Shipway runs it unchanged, on Docker and on a cluster.
services:
  ballot:
    build:
      context: ./ballot
      target: site
    ports:
      - "${BALLOT_PORT:-8080}:80"
    depends_on:
      redis:
        condition: service_healthy
    healthcheck:
      test: ["CMD", "wget", "-qO-", "localhost"]
      interval: 5s
    networks: [front, back]

  results:
    build: ./counting
    ports:
      - "${RESULTS_PORT:-8081}:80"
    environment:
      - PGPASSWORD=${DB_PASSWORD:?choose a password for the database}
    depends_on:
      db:
        condition: service_healthy
    networks: [front, back]

  worker:
    build: ./counting
    command: /app/worker
    restart: unless-stopped
    environment:
      - PGPASSWORD=${DB_PASSWORD}
    depends_on:
      redis:
        condition: service_healthy
      db:
        condition: service_healthy
    networks: [back]

  redis:
    image: redis:8
    command: redis-server --protected-mode no
    volumes:
      - ./checks:/checks
    healthcheck:
      test: /checks/redis.sh
      interval: 2s
    networks: [back]

  db:
    image: postgres:17
    environment:
      POSTGRES_PASSWORD: ${DB_PASSWORD}
    volumes:
      - votes:/var/lib/postgresql/data
      - ./checks:/checks
    healthcheck:
      test: /checks/postgres.sh
      interval: 2s
    networks: [back]

volumes:
  votes:

networks:
  front:
  back:
