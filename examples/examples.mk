# The examples in other languages. Their packages go under target/ and node_modules/.
VENV := target/venv
TS := examples/clients/typescript
GO := GO111MODULE=off GOPATH="$${GOPATH:-/usr/share/gocode}" go
EXAMPLE_TESTS := cargo test --locked --test examples --

.PHONY: service test-service test-clients test-java lint-examples

$(VENV)/installed: examples/requirements.txt
	@.ci/install python
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $<
	@touch $@

$(TS)/node_modules/.package-lock.json: $(TS)/package-lock.json
	@.ci/install node
	cd $(TS) && npm ci --no-audit --no-fund

service: all $(VENV)/installed
	@.ci/install redis postgres
	cargo run --locked --quiet --example service

test-service: all $(VENV)/installed
	@.ci/install redis postgres curl
	$(EXAMPLE_TESTS) service::

test-clients: module $(VENV)/installed $(TS)/node_modules/.package-lock.json
	@.ci/install redis go
	cd $(TS) && node_modules/.bin/tsc
	$(GO) build -o target/go-driver ./examples/clients/go
	$(EXAMPLE_TESTS) clients::

test-java: module
	@.ci/install redis
	javac -cp "$${JEDIS_CLASSPATH:?name the jars of Jedis and its dependencies}" -d target/java examples/clients/java/*.java
	CLASSPATH="target/java:$$JEDIS_CLASSPATH" $(EXAMPLE_TESTS) --ignored clients::java

# Linters run on all code that is not Rust, and type checkers on the examples.
lint-examples: $(VENV)/installed $(TS)/node_modules/.package-lock.json
	@.ci/install go shellcheck
	$(VENV)/bin/ruff check --cache-dir target/ruff
	$(VENV)/bin/ruff format --check --cache-dir target/ruff
	MYPYPATH=examples/clients/python $(VENV)/bin/mypy --strict --cache-dir target/mypy examples/clients/python examples/service
	$(TS)/node_modules/.bin/biome check --error-on-warnings
	cd $(TS) && node_modules/.bin/tsc --noEmit
	! gofmt -l examples/clients/go | grep .
	$(GO) vet ./examples/clients/go/...
	git grep -lE '^#!.*\b(ba)?sh$$' -- ':!*.md' | xargs shellcheck
