//! The `mysql://` source, on MySQL and on MariaDB. `make test-mysql` runs these.

/// Makes a test on each server of every function named.
macro_rules! on_both {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            #[test]
            #[ignore = "make test-mysql"]
            fn mysql() {
                super::$test(testkit::Flavor::MySql);
            }

            #[test]
            #[ignore = "make test-mysql"]
            fn mariadb() {
                super::$test(testkit::Flavor::MariaDb);
            }
        }
    )*};
}

mod changes;
mod history;
mod keys;
mod set_up;
mod shop;
