# The long tests of docs/promises.md.
.PHONY: sim sim-mutants soak fuzz

# Optimized, but with overflow checks still on.
sim:
	@.ci/install libclang
	SIM_STEPS=$${SIM_STEPS:-100000000} cargo test --locked --test simulation \
		--config profile.dev.package.cacheguard.opt-level=3 the_promises -- --nocapture

sim-mutants:
	tests/simulation/mutants

soak: module
	@.ci/install redis postgres
	cargo test --locked --test soak -- --nocapture

fuzz:
	@.ci/install libclang g++
	tests/fuzz/run
