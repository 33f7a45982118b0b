# Sluice gateway. Try it with "sluice check", and run it with "sluice serve".
# Changes are picked up while it runs. ${NAME} in a value reads the environment.
# Every key: https://github.com/sluice/sluice/blob/main/docs/config.md

listen: 127.0.0.1:8080
upstream: http://127.0.0.1:9000   # your API

# Name the layer that answered, in the response header Sluice-Layer.
# explain: true

# Count what would be stopped, and stop nothing.
# shadow: true

# Two or more gateways need a Redis between them.
# redis: redis://127.0.0.1:6379/0

# Behind nginx or a load balancer, list it here, or all clients count as one.
# trusted_proxies: [127.0.0.1/32]

# access_log: stdout

# The dashboard, /healthz, /readyz and /metrics. With no token it is read-only.
admin:
  listen: 127.0.0.1:8081
  # token: ${SLUICE_ADMIN_TOKEN}

# Who the user is, for per_user limits.
# user: {jwt: {jwks: "https://login.example.com/.well-known/jwks.json"}}

resources:
  - name: shops
    route: /shops/:id             # covers /shops/7/reviews too
    except: [search]              # /shops/search is not an ID
    id: {type: int, min: 1}       # or uuid, or string; other IDs get 400
    limit: {per_ip: 100/s}

    # The IDs that exist; the rest get 404 from memory. One of file, url and sql.
    # known: {sql: "${DATABASE_URL}", table: shops, column: id}

    # A 404 is remembered for its own client. If every caller gets the same
    # answer, say so, and answers are shared.
    # public: true
    # cache: {absent_ttl: 2m, ttl: 30m}

    # Refuse a client that repeats one request, or that scans for IDs.
    # fingerprint: {max: 10, window: 5m}
    # abuse: {misses: 100, window: 10m}

    # Never let more than this reach the API at once.
    # shed: {max_in_flight: 64}
