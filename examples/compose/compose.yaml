# Two replicas behind haproxy. No request fails while they restart one at a time:
#
#     make -C ../.. && docker compose up -d
#     docker compose restart web1    # and once it is up again, web2
x-replica: &replica
  image: ${APP_IMAGE:-python:3-slim}
  volumes:
    - .:/app:ro
    - ${CURFEW:-../../curfew}:/curfew:ro
  working_dir: /app
  entrypoint: ["/curfew", "-c", "curfew.toml"]
  stop_grace_period: 10s # From curfew plan.

services:
  web1: *replica
  web2: *replica
  proxy:
    image: ${PROXY_IMAGE:-haproxy:lts}
    entrypoint: ["haproxy", "-f", "/haproxy.cfg"]
    volumes:
      - ./haproxy.cfg:/haproxy.cfg:ro
    ports:
      - 127.0.0.1:${PORT:-8080}:8080
    depends_on: [web1, web2]
