# Traefik asks Sluice at 127.0.0.1:8082 about each request for the API at 127.0.0.1:9000.
# This is dynamic configuration: load it with --providers.file.filename=traefik-dynamic.yml.
#
# When Sluice is down, Traefik responds with 500 (fail closed). forwardAuth has no option to let
# requests pass instead.
http:
  routers:
    api:
      rule: PathPrefix(`/`)
      middlewares: [sluice]
      service: api

  middlewares:
    sluice:
      forwardAuth:
        address: http://127.0.0.1:8082/
        # Replaces every X-Forwarded header that the client sent.
        trustForwardHeader: false
        maxResponseBodySize: 65536
        # A rejection reaches the client whole. For a request that passes, Traefik can only add these
        # headers to the request, and the API may copy them to its response.
        authResponseHeaders: [X-RateLimit-Limit, X-RateLimit-Remaining, X-RateLimit-Reset, RateLimit, RateLimit-Policy]

  services:
    api:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9000
