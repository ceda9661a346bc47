.PHONY: service test-service lint-examples

service: all $(VENV)/installed
	@.ci/install redis postgres
	cargo run --locked --quiet --example service

test-service: all $(VENV)/installed
	@.ci/install redis postgres curl
	$(EXAMPLE_TESTS) service::

# Linters run on all Python, JavaScript and shell code, and type checkers on the libraries and examples.
lint-examples: lint-clients
	@.ci/install shellcheck
	$(VENV)/bin/ruff check --cache-dir target/ruff
	$(VENV)/bin/ruff format --check --cache-dir target/ruff
	$(VENV)/bin/mypy --strict --cache-dir target/mypy examples/service
	$(TS)/node_modules/.bin/biome check --error-on-warnings
	git grep -lE '^#!.*\b(ba)?sh$$' -- ':!*.md' | xargs shellcheck
