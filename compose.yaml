# The gateway and a Redis before a stand-in API that has the shops 1 to 3.
#   SLUICE_ADMIN_TOKEN=$(openssl rand -hex 16) docker compose up --build
#   curl -i localhost:8080/shops/1; curl -i localhost:8080/shops/9
services:
  sluice:
    build: .
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    environment:
      SLUICE_ADMIN_TOKEN: ${SLUICE_ADMIN_TOKEN:?set it to a long random text}
    configs:
      - {source: sluice, target: /etc/sluice/sluice.yaml}
    depends_on: [api, redis]
    stop_grace_period: 30s

  redis:
    image: redis:8-alpine

  api:
    image: nginx:alpine
    configs:
      - {source: api, target: /etc/nginx/conf.d/default.conf}

configs:
  sluice:
    content: |
      listen: ":8080"
      upstream: http://api
      redis: redis://redis:6379/0
      explain: true
      admin: {listen: ":8081", token: "$${SLUICE_ADMIN_TOKEN}"}
      resources:
        - route: /shops/:id
          public: true
          limit: {per_ip: 100/s}
          known: {url: "http://api/shop-ids"}
          cache: {ttl: 1m}
  api:
    content: |
      server {
        default_type application/json;
        location = /shop-ids { default_type text/plain; return 200 "1\n2\n3\n"; }
        location ~ ^/shops/([1-3])$$ { return 200 '{"id": $$1}\n'; }
        location / { return 404; }
      }
