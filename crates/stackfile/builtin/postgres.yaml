classes:
  postgres.cluster:
    outputs: { host: string, port: integer, user: string, password: secret, sslmode: string?, database: string? }
    default: postgres.cluster
  postgres.database:
    outputs: { url: secret, host: string, port: integer, name: string, user: string, password: secret, sslmode: string? }
    default: postgres.database

providers:
  postgres.cluster:
    class: postgres.cluster
    with:
      type: object
      additionalProperties: false
      properties:
        version: { type: integer, minimum: 14, default: 17 }
        size: { type: string, default: 10Gi }
    # A server cannot read the files of another major version.
    immutable: [version]
    secrets:
      password: { generate: { bytes: 24 } }
    volumes:
      data: { size: "${with.size}" }
    services:
      server:
        image: postgres:${with.version}
        ports: { postgres: 5432 }
        env:
          POSTGRES_PASSWORD: ${secrets.password}
          # The image's own folder differs between versions. This one does not.
          PGDATA: /data/postgres
        mounts:
          /data: { volume: data }
        # During its first start the server answers on its socket alone, and then restarts.
        ready:
          exec: [sh, -c, 'PGPASSWORD="$POSTGRES_PASSWORD" psql -X -h 127.0.0.1 -U postgres -tc "SELECT 1"']
        stopTimeout: 60s
        docker: { stop_signal: SIGINT, shm_size: 256m }
    outputs:
      host: ${services.server.host}
      port: ${services.server.postgres.port}
      user: postgres
      password: ${secrets.password}

  postgres.database:
    class: postgres.database
    with:
      type: object
      additionalProperties: false
      properties:
        init: { type: array, items: { type: string, format: file }, default: [] }
    inputs:
      cluster: { class: postgres.cluster, default: postgres }
    storedIn: cluster
    secrets:
      password: { generate: { bytes: 24 } }
    ensure:
      image: postgres:17
      env: &env
        PGHOST: ${inputs.cluster.host}
        PGPORT: ${inputs.cluster.port}
        PGUSER: ${inputs.cluster.user}
        PGPASSWORD: ${inputs.cluster.password}
        PGSSLMODE: ${inputs.cluster.sslmode}
        PGDATABASE: ${inputs.cluster.database}
        PGCONNECT_TIMEOUT: 10
        PGCLIENTENCODING: UTF8
        NAME: ${resource.id}
        PASSWORD: ${secrets.password}
        # A role is Shipway's if it has this comment, and a database if such a role owns it.
        FIND: |
          \getenv name NAME
          \set mark 'made by shipway for ' :name
          WITH role AS (SELECT oid, shobj_description(oid, 'pg_authid') AS mark FROM pg_roles WHERE rolname = :'name'),
               db AS (SELECT datdba FROM pg_database WHERE datname = :'name')
          SELECT EXISTS (SELECT FROM role) AS has_role,
                 EXISTS (SELECT FROM db) AS has_db,
                 EXISTS (SELECT FROM role WHERE mark IS DISTINCT FROM :'mark')
                   OR EXISTS (SELECT FROM db WHERE datdba NOT IN (SELECT oid FROM role)) AS foreign,
                 (SELECT rolsuper FROM pg_roles WHERE rolname = current_user) AS superuser \gset
      entrypoint:
        - sh
        - -euc
        - |
          sql() { PGDATABASE="${PGDATABASE:-postgres}" psql -X -q -v ON_ERROR_STOP=1 "$@"; }
          # On a cluster, a node learns of a ready server a moment later.
          for _ in 1 2 3 4 5; do pg_isready -q && break; sleep 1; done
          { printf '%s\n' "$FIND"; cat <<'SQL'; } | sql
          \if :foreign
            DO $$ BEGIN RAISE 'a role or database of this name exists, and Shipway did not make it'; END $$;
          \endif
          \getenv password PASSWORD
          BEGIN;
          \if :has_role
          \else
            CREATE ROLE :"name";
            COMMENT ON ROLE :"name" IS :'mark';
          \endif
          ALTER ROLE :"name" LOGIN PASSWORD :'password';
          \if :superuser
          \else
            GRANT :"name" TO CURRENT_USER;
          \endif
          COMMIT;
          \if :has_db
          \else
            CREATE DATABASE :"name" OWNER :"name";
          \endif
          REVOKE ALL ON DATABASE :"name" FROM PUBLIC;
          SQL

          export PGUSER="$NAME" PGPASSWORD="$PASSWORD" PGDATABASE="$NAME"
          of_database() { sql -tA -c "SELECT $1 FROM pg_database WHERE datname = current_database()"; }
          mark=$(of_database "shobj_description(oid, 'pg_database')")
          used=$(of_database "EXISTS (SELECT FROM pg_class WHERE relowner = datdba)")
          notes=
          set --
          for file in /shipway/files/init/*; do [ ! -f "$file" ] || set -- "$@" -f "$file"; done
          if [ $# -gt 0 ] && [ "$used" = t ] && [ "$mark" = 'being initialized by shipway' ]; then
            echo 'an earlier init committed a part of its work and then failed; finish it by hand and drop `init`,'
            echo 'or delete the database with --delete-data'
            exit 1
          elif [ $# -gt 0 ] && { [ "$used" = t ] || [ "$mark" = 'initialized by shipway' ]; }; then
            notes='"init runs once, on an empty database, so it did not run now; change a schema with a job"'
          elif [ $# -gt 0 ]; then
            # One transaction, so that a run that is cut off leaves neither half a schema nor the mark.
            sql -c "COMMENT ON DATABASE \"$NAME\" IS 'being initialized by shipway'"
            sql --single-transaction "$@" -c "COMMENT ON DATABASE \"$NAME\" IS 'initialized by shipway'"
          fi
          printf '{"outputs": {}, "notes": [%s]}' "$notes" >"$SHIPWAY_RESULT"
    delete:
      image: postgres:17
      env: *env
      entrypoint:
        - sh
        - -euc
        - |
          for _ in 1 2 3 4 5; do pg_isready -q && break; sleep 1; done
          { printf '%s\n' "$FIND"; cat <<'SQL'; } | PGDATABASE="${PGDATABASE:-postgres}" psql -X -q -v ON_ERROR_STOP=1
          \if :foreign
            \echo the role or database of this name is not the one that Shipway made, and stays
          \else
            DROP DATABASE IF EXISTS :"name" WITH (FORCE);
            DROP ROLE IF EXISTS :"name";
          \endif
          SQL
    outputs:
      url: postgresql://${resource.id}:${secrets.password|url}@${inputs.cluster.host}:${inputs.cluster.port}/${resource.id}${inputs.cluster.sslmode|query}
      host: ${inputs.cluster.host}
      port: ${inputs.cluster.port}
      name: ${resource.id}
      user: ${resource.id}
      password: ${secrets.password}
      sslmode: ${inputs.cluster.sslmode}
