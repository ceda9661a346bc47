# The Rust client. `make test` covers it too, but for its async calls and its package.
.PHONY: driver-rust test-rust

drivers: driver-rust

# PROFILE=release optimises it, for the benchmark.
driver-rust:
	cargo build --locked --package cacheguard --features async --example driver $(if $(filter release,$(PROFILE)),--profile bench)
	mkdir -p target/drivers
	cp target/$(if $(filter release,$(PROFILE)),release,debug)/examples/driver target/drivers/rust

test-rust: module
	@.ci/install redis
	cargo test --locked --package cacheguard --features async --test client -- --include-ignored aio:: package::
