.PHONY: mysql-servers test-mysql

mysql-servers:
	@.ci/install redis mariadb openssl
	@.ci/server mysql-8.4 >/dev/null

# The mysql:// source, on MySQL 8.4 and on the system's MariaDB. The tests mostly wait.
test-mysql: module mysql-servers
	cargo test --locked --package cacheguard-pbf --test tool -- --ignored --test-threads 3 mysql::
