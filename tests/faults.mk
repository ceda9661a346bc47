# The long tests of docs/promises.md.
.PHONY: sim sim-mutants soak soak-follow fuzz test-matrix test-valgrind

SERVERS ?= redis-7.0 redis-7.2 redis-7.4 redis-8.8 valkey-9.1

test-matrix: module
	@.ci/install libclang postgres openssl
	for name in $(SERVERS); do \
		echo "=== $$name" && server=$$(.ci/server $$name) && \
		REDIS_SERVER=$$server cargo test --locked --workspace --test server --test tool || exit; \
	done

# Needs a server whose malloc valgrind can replace, as Debian's is. Each server writes a log, and
# all must stay empty.
test-valgrind: module
	@.ci/install redis valgrind
	rm -rf target/valgrind && mkdir -p target/valgrind
	REDIS_WRAPPER="valgrind --quiet --suppressions=$(CURDIR)/tests/valgrind.supp --log-file=$(CURDIR)/target/valgrind/%p.log" \
		cargo test --locked --test server
	! grep -r . target/valgrind

# Optimized, but with overflow checks still on.
sim:
	SIM_STEPS=$${SIM_STEPS:-100000000} cargo test --locked --package cacheguard-core --test simulation \
		--config profile.dev.package.cacheguard-core.opt-level=3 the_promises -- --nocapture

sim-mutants:
	crates/core/tests/simulation/mutants

soak: module
	@.ci/install redis postgres
	cargo test --locked --test soak -- --nocapture

# DATABASE picks one of the tests, such as on_postgres.
soak-follow: module mysql-servers
	@.ci/install redis postgres
	cargo test --locked --package cacheguard-pbf --test tool -- --ignored --nocapture --test-threads 1 \
		follow::soak::$(DATABASE)

fuzz:
	@.ci/install g++
	tests/fuzz/run
