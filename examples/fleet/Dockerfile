# Adds ljprof to an image. PLATFORM is x86_64, aarch64, or for Alpine x86_64-musl.
# Build it beside the tarball that scripts/package makes:
#   docker build --build-arg BASE=your-app -f examples/fleet/Dockerfile -t your-app:profiled target/package
ARG BASE
FROM ${BASE}

ARG PLATFORM=x86_64
ADD ljprof-*-${PLATFORM}-linux.tar.gz /opt/
RUN mv /opt/ljprof-* /opt/ljprof \
    && ln -s /opt/ljprof/bin/ljprof /usr/local/bin/ljprof \
    && install -d -m 1777 /var/lib/ljprof

ENV LD_PRELOAD=/opt/ljprof/lib/libljprof.so \
    LJPROF_OUT=/var/lib/ljprof/%h-%p-%t.ljprof \
    LJPROF_BUDGET=1% \
    LJPROF_ROTATE=10m \
    LJPROF_KEEP=48h \
    LJPROF_MAX_FOLDER=500MiB
