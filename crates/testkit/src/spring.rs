//! The database of the Spring benchmark.

use crate::{Flavor, MySql};

pub const ROWS: u32 = 100_000;

/// A MySQL whose table `users` has the ids 1 to [`ROWS`].
pub fn database() -> MySql {
    let mysql = MySql::start(Flavor::MySql);
    mysql.run(&format!(
        "CREATE TABLE users (id BIGINT AUTO_INCREMENT PRIMARY KEY, name TEXT NOT NULL,
                             version BIGINT NOT NULL DEFAULT 0);
         SET cte_max_recursion_depth = {ROWS};
         INSERT INTO users (id, name)
         WITH RECURSIVE ids (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM ids WHERE n < {ROWS})
         SELECT n, CONCAT('user ', n) FROM ids"
    ));
    mysql
}
