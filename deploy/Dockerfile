# The image of the gate and of its runners. From the repository's root:
#   docker build -f deploy/Dockerfile -t faultgate .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --bin faultgate

# Add what your builds and your campaigns' mounts need below /usr.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl git \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 1000 --create-home faultgate
COPY --from=build /source/target/release/faultgate /usr/local/bin/
USER 1000
EXPOSE 8080
CMD ["faultgate", "serve", "--listen", "0.0.0.0:8080"]
