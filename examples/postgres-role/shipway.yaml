name: postgres-role
secrets:
  reporter: { generate: { bytes: 24 } }
resources:
  postgres: { class: postgres.cluster }
ops:
  reporter:
    type: postgres-role
    spec:
      cluster:
        host: ${resources.postgres.host}
        port: ${resources.postgres.port}
        user: ${resources.postgres.user}
        password: ${resources.postgres.password}
      name: reporter
      password: ${secrets.reporter}
      login: true
      connectionLimit: 5
      memberOf: [pg_read_all_data]
