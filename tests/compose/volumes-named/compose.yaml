services:
  db: { image: postgres, volumes: ["one:/one", "two:/two"] }
volumes:
  one: { name: chosen }
  two: { external: true }
