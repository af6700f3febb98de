# From the repository's root: docker build -f deploy/Dockerfile -t sower:0.2.0 .

FROM rust:1.95-bookworm AS sower
WORKDIR /src
COPY . .
RUN cargo build --locked --profile tuned --features jemalloc --no-default-features --bin sower

# Go checks helm's sources against its checksum database, on every architecture.
FROM golang:1.25-bookworm AS helm
ARG HELM=v4.2.0
RUN CGO_ENABLED=0 GOTOOLCHAIN=auto go install -trimpath \
    -ldflags "-s -w -X helm.sh/helm/v4/internal/version.version=$HELM" "helm.sh/helm/v4/cmd/helm@$HELM"

FROM debian:bookworm-slim
COPY --from=sower /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=sower /src/target/tuned/sower /usr/local/bin/
COPY --from=helm /go/bin/helm /usr/local/bin/
USER 65532:65532
ENTRYPOINT ["sower"]
CMD ["run"]
