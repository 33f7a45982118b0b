FROM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=devel
RUN CGO_ENABLED=0 go build -trimpath -ldflags="-s -w -X main.release=${VERSION}" -o /out/sluice ./cmd/sluice \
 && mkdir /out/state

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /out/sluice /sluice
COPY --from=build --chown=65532:65532 /out/state /var/lib/sluice
USER 65532:65532
ENV STATE_DIRECTORY=/var/lib/sluice
VOLUME /var/lib/sluice
# Mount the folder that holds sluice.yaml here.
WORKDIR /etc/sluice
EXPOSE 8080 8081
HEALTHCHECK --interval=10s --start-period=1m CMD ["/sluice", "ready", "--timeout", "3s"]
ENTRYPOINT ["/sluice"]
CMD ["serve"]
