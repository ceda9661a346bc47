# The client libraries. What they install and build goes under target/, node_modules/ and dist/.
VENV := target/venv
TS := clients/typescript
NODE_MODULES := $(TS)/node_modules/.package-lock.json
EXAMPLE_TESTS := cargo test --locked --test examples --

.PHONY: drivers driver-python driver-typescript driver-go test-clients lint-clients

$(VENV)/installed: examples/requirements.txt clients/python/pyproject.toml
	@.ci/install python
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check -r $< --editable clients/python
	@touch $@

$(NODE_MODULES): $(TS)/package-lock.json
	@.ci/install node
	cd $(TS) && npm ci --no-audit --no-fund

# Writes target/drivers/$1, a script that runs $2.
driver = mkdir -p target/drivers && printf '\#!/bin/sh\nexec %s "$$@"\n' '$2' >target/drivers/$1 && chmod +x target/drivers/$1

drivers: driver-python driver-typescript driver-go

driver-python: $(VENV)/installed
	@$(call driver,python,$(VENV)/bin/python clients/python/tests/driver.py)

driver-typescript: $(NODE_MODULES)
	cd $(TS) && node_modules/.bin/tsc
	@$(call driver,typescript,node $(TS)/dist/test/driver.js)

driver-go:
	@.ci/install go
	go -C clients/go build -o "$(CURDIR)/target/drivers/go" ./internal/driver

# DRIVERS=ioredis,go-redis picks the clients of the shared scenario.
test-clients: module drivers
	@.ci/install redis
	$(EXAMPLE_TESTS) clients::

lint-clients: $(VENV)/installed $(NODE_MODULES)
	@.ci/install go
	$(VENV)/bin/mypy --strict --cache-dir target/mypy clients/python/src clients/python/tests
	cd $(TS) && node_modules/.bin/tsc --noEmit
	! gofmt -l clients/go | grep .
	go -C clients/go vet ./...

bench: PROFILE = release
bench: $(if $(findstring clients,$(ONLY)),drivers)
