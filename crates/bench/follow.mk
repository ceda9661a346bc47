.PHONY: bench-follow

FOLLOW_SECTIONS := follow-postgres,follow-mysql,follow-mariadb,follow-faults
JARS := $(CURDIR)/target/debezium

# DEBEZIUM=1 adds Debezium's embedded engine, from Maven Central.
bench-follow: all mysql-servers $(if $(DEBEZIUM),$(JARS)/Peer.class)
	@.ci/install postgres
	ONLY=$(or $(ONLY),$(FOLLOW_SECTIONS)) DEBEZIUM_JARS=$(if $(DEBEZIUM),$(JARS)) \
		cargo bench --locked --package bench

$(JARS)/Peer.class: crates/bench/debezium/Peer.java crates/bench/debezium/pom.xml
	@.ci/install java
	rm -rf $(JARS)
	mvn -q -B -f crates/bench/debezium/pom.xml dependency:copy-dependencies -DoutputDirectory=$(JARS)
	javac -cp '$(JARS)/*' -d $(JARS) $<
