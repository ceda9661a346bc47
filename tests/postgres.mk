.PHONY: test-postgres

POSTGRES ?= 14 18

# The PostgreSQL tests on other versions, from conda-forge. Under root the server runs as another
# user, who may have no way into the checkout, so each goes into a temporary folder.
test-postgres: module
	@.ci/install redis openssl
	folder=$$(mktemp -d) && trap 'rm -rf "$$folder"' EXIT && chmod 755 "$$folder" && \
	for version in $(POSTGRES); do \
		echo "=== PostgreSQL $$version" && \
		micromamba create --quiet --yes --prefix "$$folder/$$version" --channel conda-forge postgresql=$$version && \
		PATH="$$folder/$$version/bin:$$PATH" cargo test --locked --workspace --test tool postgres:: || exit; \
	done
