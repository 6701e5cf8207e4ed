# Both commands in one image:
#   docker build --build-arg VERSION=v1.0.0 -t vdbkit .
#   docker run -e DATABASE_URL vdbkit summarizer run
FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -o /out/ \
    -ldflags "-s -w -X github.com/vdbkit/vdbkit/internal/command.version=$VERSION" ./cmd/crit-publisher ./cmd/summarizer
RUN mkdir -p /rootfs && mkdir -m 1777 /rootfs/tmp

FROM scratch
# stage buffers a change feed in /tmp.
COPY --from=build /rootfs/ /
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/ /usr/local/bin/
ENV PATH=/usr/local/bin
USER 65534:65534
CMD ["summarizer", "--help"]
