PREFIX ?= /usr/local
REDIS_SERVER ?= redis-server
PORT ?= 6379
MODULE := $(CURDIR)/target/release/libcacheguard.so
export CACHEGUARD_MODULE ?= $(MODULE)

.PHONY: all module tool demo run test lint install

all: module tool

module:
	@.ci/install libclang
	cargo build --locked --release --package cacheguard-module
	@if [ "$$(uname)" = Darwin ]; then cp target/release/libcacheguard.dylib "$(MODULE)"; fi

tool:
	cargo build --locked --release --package cacheguard-pbf

include clients/clients.mk
include clients/java/java.mk
include crates/bench/follow.mk
include crates/pbf/mysql.mk
include examples/examples.mk
include crates/client/client.mk
include tests/faults.mk
include tests/postgres.mk

demo: module
	@.ci/install redis
	cargo run --locked --quiet --example demo

.PHONY: dist test-dist
DIST = cacheguard-$(shell cargo pkgid --package cacheguard-module | sed 's/.*[\#@]//')-$(shell uname -sm | tr 'A-Z ' 'a-z-')

dist: all
	rm -rf target/dist && mkdir -p target/dist/$(DIST)
	git ls-files '*.md' LICENSE Dockerfile docs examples packaging clients crates/bench crates/client | tar -cf - -T - | tar -xf - -C target/dist/$(DIST)
	cp "$(MODULE)" target/release/pbf examples/cacheguard.conf target/dist/$(DIST)
	tar -czf target/dist/$(DIST).tar.gz -C target/dist $(DIST)

test-dist: dist
	@.ci/install redis
	CACHEGUARD_ARCHIVE=target/dist/$(DIST).tar.gz $(EXAMPLE_TESTS) dist::

run: module
	@.ci/install redis
	$(REDIS_SERVER) --bind 127.0.0.1 --port $(PORT) --save '' --dir target --loadmodule "$(MODULE)"

test: module
	@.ci/install redis postgres mariadb openssl
	cargo test --locked --workspace

# ONLY=mexists,guard picks sections, SMALL=1 shortens them, PEER_MODULE names RedisBloom's file,
# and PUBLISH=1 writes the results into docs/benchmarks.md.
.PHONY: bench bench-db
bench: all
	@.ci/install redis
	cargo bench --locked --package bench

bench-db: module
	@.ci/install redis postgres
	ONLY=db,db-flood,db-stress cargo bench --locked --package bench

.PHONY: test-monitoring
test-monitoring: module
	@.ci/install redis prometheus
	cargo test --locked --test monitoring

.PHONY: test-large test-aliases

# The ignored tests that have "large" in their path. Each takes up to a gigabyte.
test-large: module
	@.ci/install redis
	cargo test --locked --workspace -- --ignored --test-threads 1 --show-output large

# The BF.* names, through the typed helpers of redis-py and node-redis.
test-aliases: module $(VENV)/installed $(NODE_MODULES)
	@.ci/install redis
	PATH="$(CURDIR)/$(VENV)/bin:$$PATH" NODE_PATH="$(CURDIR)/$(TS)/node_modules" \
		cargo test --locked --test server -- --ignored aliases::

lint:
	@.ci/install libclang
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets --test '*' --all-features -- -D warnings

.PHONY: test-install
test-install: all
	@.ci/install redis
	tests/install/run

# Under sudo there is usually no cargo on the PATH; then this installs what `make` built.
# Debian's redis-server unit can load code from /usr/lib and not from /usr/local/lib, so on Linux
# the default prefix gets a link.
install:
	@if command -v cargo >/dev/null; then $(MAKE) all; fi
	install -d "$(DESTDIR)$(PREFIX)/lib" "$(DESTDIR)$(PREFIX)/bin"
ifeq ($(shell uname) $(PREFIX),Linux /usr/local)
	install -D -m 755 "$(MODULE)" "$(DESTDIR)/usr/lib/redis/modules/libcacheguard.so"
	ln -sfr "$(DESTDIR)/usr/lib/redis/modules/libcacheguard.so" "$(DESTDIR)$(PREFIX)/lib"
else
	install -m 755 "$(MODULE)" "$(DESTDIR)$(PREFIX)/lib"
endif
	install -m 755 target/release/pbf "$(DESTDIR)$(PREFIX)/bin"
