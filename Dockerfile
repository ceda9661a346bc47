# Untested: this file has never been built. See docs/installing.md.
# The build stage's Debian must be no newer than the Redis image's, because of glibc.
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN make install DESTDIR=/out

FROM redis:8.8
COPY --from=build /out/ /
CMD ["redis-server", "--loadmodule", "/usr/local/lib/libcacheguard.so"]
