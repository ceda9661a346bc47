# The Java library, its Spring Boot starter and the Spring service. Maven keeps its files in ~/.m2.
MVN := mvn --batch-mode --quiet
JAVA_BUILT := clients/java/tests/target/classpath
SPRING_JAR := examples/spring/target/shop.jar
OLDER_BOOT := 3.5.16

.PHONY: driver-java lint-java test-java spring-service test-spring-service

drivers: driver-java
bench: $(if $(findstring spring,$(ONLY)),driver-java)

$(JAVA_BUILT): $(shell find clients/java -name target -prune -o -type f ! -name '*.md' -print)
	@.ci/install java
	cd clients/java && $(MVN) install -DskipTests
	@touch $@

$(SPRING_JAR): $(JAVA_BUILT) $(shell find examples/spring/src examples/spring/pom.xml -type f)
	cd examples/spring && $(MVN) package
	@touch $@

driver-java: $(JAVA_BUILT)
	@$(call driver,java,java -XX:+UseSerialGC -cp "clients/java/tests/target/classes:$$(cat $<)" cacheguard.scenario.Driver)

# Compiling runs the linters.
lint-java: $(JAVA_BUILT) $(SPRING_JAR)
	cd clients/java && $(MVN) spotless:check

# The same classes run on the older Spring Boot, with its Jedis and Lettuce.
test-java: module $(JAVA_BUILT)
	@.ci/install redis
	cd clients/java && $(MVN) --projects tests surefire:test
	cd clients/java && $(MVN) --projects tests surefire:test -Dspring-boot.version=$(OLDER_BOOT)
	$(EXAMPLE_TESTS) java::readme

spring-service: all $(SPRING_JAR)
	@.ci/install redis
	cargo run --locked --quiet --example spring

test-spring-service: all $(SPRING_JAR)
	@.ci/install redis curl
	$(EXAMPLE_TESTS) java::service
