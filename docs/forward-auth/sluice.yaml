# Sluice beside a proxy that asks it about each request.
forward_auth: {listen: 127.0.0.1:8082}
trusted_proxies: [127.0.0.1]

resources:
  - route: /shops/:id
    known: {sql: "${DATABASE_URL}", table: shops}
    limit: {per_ip: 100/s}
