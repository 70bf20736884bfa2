# One image for the manager and the agent. It needs BuildKit, and `make image` builds it.
#
# BASE_IMAGE must have sh, and either apk, apt-get, or git, git-lfs and CA certificates already.
ARG BUILDER_IMAGE=golang:1.26-alpine
ARG BASE_IMAGE=alpine:3.22

FROM --platform=$BUILDPLATFORM ${BUILDER_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETARCH
ARG REVISION
RUN CGO_ENABLED=0 GOOS=linux GOARCH=$TARGETARCH go build -trimpath \
      -ldflags "-s -w -X github.com/berth-ci/berth/internal/version.revision=$REVISION" \
      -o /out/ ./cmd/berth ./cmd/berth-agent
# A pool's machines may have the other architecture.
RUN other=amd64; [ "$TARGETARCH" != amd64 ] || other=arm64; \
    CGO_ENABLED=0 GOOS=linux GOARCH=$other go build -trimpath \
      -ldflags "-s -w -X github.com/berth-ci/berth/internal/version.revision=$REVISION" \
      -o /out/berth-agent-linux-$other ./cmd/berth-agent

FROM ${BASE_IMAGE}
RUN set -e; \
    if command -v git && command -v git-lfs && [ -s /etc/ssl/certs/ca-certificates.crt ]; then \
      echo "the base image has all that is needed"; \
    elif command -v apk; then \
      apk add --no-cache ca-certificates git git-lfs; \
    elif command -v apt-get; then \
      apt-get update; \
      DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends ca-certificates git git-lfs; \
      rm -rf /var/lib/apt/lists/*; \
    else \
      echo "BASE_IMAGE lacks git, git-lfs or CA certificates, and has neither apk nor apt-get" >&2; \
      exit 1; \
    fi
COPY --from=build /out/ /usr/bin/
COPY LICENSE /usr/share/licenses/berth/
# It tells a manager that its own files may not outlive it.
ENV container=oci
ENTRYPOINT ["/usr/bin/berth"]
CMD ["run"]
