//! The names in the reply of `GUARD.STATS` that programs act on. The counters' names are in
//! [`crate::guard::Counter`].

pub const STATE: &str = "state";
pub const LOADS_IN_FLIGHT: &str = "loads_in_flight";
pub const BREAKER: &str = "breaker";
pub const OBSERVED_FPR: &str = "observed_fpr";
pub const ESTIMATED_FPR: &str = "estimated_fpr";
pub const ERROR_RATE: &str = "error_rate";
pub const ABSENT_READS: &str = "absent_reads";
pub const ITEMS: &str = "items";
pub const CAPACITY: &str = "capacity";
pub const EXACT: &str = "exact";
pub const LAYERS: &str = "layers";
pub const DELETED: &str = "deleted";
pub const BYTES: &str = "bytes";
pub const SHARD: &str = "shard";
pub const BUILD: &str = "build";
pub const NEEDS_REBUILD: &str = "needs_rebuild";
pub const ADVICE: &str = "advice";
pub const FOLLOWER: &str = "follower";
pub const LAG_MS: &str = "lag_ms";
pub const LOAD_LIMIT: &str = "load_limit";
pub const LOAD_MS: &str = "load_ms";

/// The values of [`STATE`], from best to worst.
pub const STATES: [&str; 4] = ["enforcing", "warming", "suspect", "missing"];

/// The values of [`BREAKER`], from best to worst.
pub const BREAKERS: [&str; 4] = ["off", "closed", "probing", "open"];

/// The values of [`FOLLOWER`], from best to worst.
pub const FOLLOWERS: [&str; 3] = ["current", "none", "behind"];
