# From the repository's root:
#   docker build -f deploy/kubernetes/Dockerfile --target daemon -t tuned-daemon:0.1.0 .
#   docker build -f deploy/kubernetes/Dockerfile --target runner -t tuned-runner:0.1.0 .

FROM debian:12-slim AS runner-build
RUN apt-get update \
    && apt-get install -y --no-install-recommends gcc libc6-dev meson ninja-build pkg-config protobuf-c-compiler \
        libcjson-dev libcurl4-openssl-dev libglib2.0-dev libprotobuf-c-dev libseccomp-dev
WORKDIR /src
COPY . .
RUN meson setup build -Drunner_only=true -Ddebug=false && meson compile -C build

FROM debian:12-slim AS runner
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libcjson1 libcurl4 libglib2.0-0 libprotobuf-c1 \
        libseccomp2 \
    && rm -rf /var/lib/apt/lists/*
COPY --from=runner-build /src/build/tuned-runner /usr/local/bin/
USER 10001:10001
ENTRYPOINT ["tuned-runner"]

FROM debian:12-slim AS daemon-build
WORKDIR /src
COPY scripts/setup scripts/
RUN scripts/setup
COPY . .
RUN meson setup build -Ddebug=false && ninja -C build tuned

FROM debian:12-slim AS daemon
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates libcjson1 libcurl4 libglib2.0-0 libgnutls30 \
        libllvm19 libmicrohttpd12 libprotobuf-c1 libseccomp2 libsqlite3-0 libuv1 libxgboost0 libxxhash0 \
        lld-19 \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /var/lib/tuned
COPY --from=daemon-build /src/build/tuned /usr/local/bin/
WORKDIR /var/lib/tuned
USER 10001:10001
EXPOSE 9190
ENTRYPOINT ["tuned"]
CMD ["serve", "--listen", "0.0.0.0:9190"]
