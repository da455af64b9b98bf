# From the repository's root: docker build -f deploy/Dockerfile -t weir .
FROM rust:1.95-bookworm AS build
RUN rustup component add llvm-tools && apt-get update && apt-get install -y --no-install-recommends redis-server
WORKDIR /weir
COPY . .
RUN scripts/build-tuned
RUN install -D --strip target/tuned/weir image/bin/weir && ln -s weir image/bin/ratelimit

# glibc and CA certificates, without a shell.
FROM gcr.io/distroless/cc-debian12
COPY --from=build /weir/image/bin/ /bin/
USER 65534:65534
EXPOSE 8080 8081
# No ENTRYPOINT: some manifests pass /bin/ratelimit as an argument.
# No WEIR_* variables either: they would override those of envoyproxy/ratelimit.
CMD ["/bin/weir", "serve", "/etc/weir", "--grpc=0.0.0.0:8081", "--http=0.0.0.0:8080"]
