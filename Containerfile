# SPDX-License-Identifier: BSD-3-Clause
# sonded, sonde and libsonde, without DPDK. See docs/kubernetes.md.
ARG BASE=debian:bookworm-slim

FROM $BASE AS build
COPY .ci/packages/build.txt /packages.txt
RUN apt-get -qq update && DEBIAN_FRONTEND=noninteractive \
    xargs -a /packages.txt apt-get -qq install --no-install-recommends busybox
COPY . /src
RUN meson setup /build /src -Dprefix=/usr -Dlibdir=lib -Ddebug=false -Dstrip=true -Dtests=disabled \
    -Ddpdk=disabled -Dman=disabled -Dpython=disabled && \
    DESTDIR=/installed meson install -C /build && \
    /src/config/kubernetes/gather.sh /installed /image

FROM scratch
COPY --from=build /image /
ENV PATH=/usr/bin
USER 65532:65532
ENTRYPOINT ["sonded"]
