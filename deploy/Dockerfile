# From the repository's root: docker build -f deploy/Dockerfile -t weir .
FROM rust:1.100-bookworm AS build
RUN rustup component add llvm-tools && apt-get update && apt-get install -y --no-install-recommends redis-server
WORKDIR /weir
COPY . .
RUN scripts/build-tuned
RUN install -D --strip target/tuned/weir image/bin/weir && ln -s weir image/bin/ratelimit && ln -s weir image/bin/weir-entrypoint

# glibc and CA certificates, without a shell.
FROM gcr.io/distroless/cc-debian12
COPY --from=build /weir/image/bin/ /bin/
USER 65534:65534
EXPOSE 8080 8081
# No WEIR_* variables: they would override those of envoyproxy/ratelimit.
# This runs `ratelimit` or `weir`, by the container's arguments and variables: see docs/deployment.md.
ENTRYPOINT ["/bin/weir-entrypoint"]
