# This file has never been built; docs/installing.md says what is tested.
# The build stage's Debian must be no newer than the Redis image's, because of glibc.
FROM rust:1-bookworm AS build
WORKDIR /src
COPY . .
RUN make

# The image's entrypoint loads each module in this folder, whatever the command's arguments.
FROM redis:8.8
COPY --from=build /src/target/release/libcacheguard.so /usr/local/lib/redis/modules/
COPY --from=build /src/target/release/pbf /usr/local/bin/
