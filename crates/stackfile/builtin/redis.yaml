classes:
  redis.server:
    outputs: { url: secret, host: string, port: integer, password: secret }
    default: redis.server

providers:
  redis.server:
    class: redis.server
    with:
      type: object
      additionalProperties: false
      properties:
        version: { type: integer, minimum: 7, default: 8 }
        size: { type: string, default: 1Gi }
    secrets:
      password: { generate: { bytes: 24 } }
    volumes:
      data: { size: "${with.size}" }
    services:
      server:
        image: redis:${with.version}
        command: [redis-server, /etc/redis.conf]
        ports: { redis: 6379 }
        env:
          REDISCLI_AUTH: ${secrets.password}
        mounts:
          /data: { volume: data }
          # In a file, since anyone on the machine can read an argument list.
          /etc/redis.conf:
            text: |
              requirepass ${secrets.password}
              dir /data
              appendonly yes
        # While it loads its data, the server accepts connections and answers with an error.
        ready:
          exec: [sh, -c, 'test "$(redis-cli ping)" = PONG']
        stopTimeout: 60s
    outputs:
      url: redis://default:${secrets.password|url}@${services.server.host}:${services.server.redis.port}
      host: ${services.server.host}
      port: ${services.server.redis.port}
      password: ${secrets.password}
