# docker compose -f deploy/compose/compose.yaml up --build
# curl -i -H 'x-user: ada' localhost:10000     # the fourth call gets 429
name: weir
services:
  envoy:
    image: envoyproxy/envoy:v1.40.2
    ports: ["127.0.0.1:10000:10000"]
    volumes: ["./envoy.yaml:/etc/envoy/envoy.yaml:ro"]
    depends_on: [weir]
  weir:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    read_only: true
    environment: {WEIR_STORE: "redis://redis:6379"}
    ports: ["127.0.0.1:8080:8080"]
    # The directory, not the file: an editor replaces the file, which a mount would not follow.
    volumes: ["./policy:/etc/weir:ro"]
    depends_on: [redis]
  redis:
    image: redis:7-alpine
