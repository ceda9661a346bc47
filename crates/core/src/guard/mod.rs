//! The decision for one read, and the state behind it.
//!
//! A read that finds nothing cached passes the format rule, the filter and the limits, and is then
//! told to load. The cache key gets a pending [`Placeholder`], which is also the lock:
//!
//! ```text
//!             GET: MISS                  SET: a string
//!   nothing ------------> pending ----<
//!      ^                  |  ^   |       NULL: a confirmed placeholder
//!      +-- DEL, ADD, TTL -+  +---+ the lease lapses or fails, and the next GET takes it
//! ```
//!
//! The token's secret lives in the placeholder and nowhere else. Whatever removes the key therefore
//! voids the token, and a load that began before an invalidation cannot land after it.
//!
//! | File | Job |
//! |---|---|
//! | `reads`, `fills`, `stats` | The commands: what to answer, and what to write |
//! | `gate`, `state` | One filter's guard during a command, and between commands |
//! | `lease`, `refreshes` | Placeholders and tokens; the leases of values that are still served |
//! | `loads`, `limiter`, `load_limit`, `load_times`, `breaker` | What stands in front of the database |
//! | `blocked` | The items that are worth a recheck |
//! | `churn` | Keys that are invalidated faster than they load |
//! | `holds` | Short caching just after a write, for lagging SQL replicas |
//! | `settings`, `item_rule`, `setting_value` | What an operator sets |
//! | `counters` | What an operator sees |
//!
//! Nothing here reads a clock or a key. Times are milliseconds on the host's monotonic clock, so a
//! step of the wall clock cannot hand out a second lease or open the limiter.
//!
//! Roads not taken: a separate lock key does not notice a DEL of the value. A string such as `NONE`
//! can be mistaken for a value. A count of loads in flight leaks when a client dies.

mod blocked;
mod breaker;
mod churn;
mod counters;
mod fills;
mod gate;
mod holds;
mod item_rule;
mod lease;
mod limiter;
mod load_limit;
mod load_times;
mod loads;
mod reads;
mod refreshes;
mod setting_value;
mod settings;
mod state;
mod stats;

pub use breaker::BreakerState;
pub use counters::{Counter, Counters, Finding, LogEntry};
pub use fills::{Fill, Filled};
pub use gate::{Gate, Surroundings};
pub use item_rule::{Flaw, ItemFormat, ItemRule};
pub use lease::{CacheKey, Entry, Lease, Placeholder, Token};
pub use loads::Query;
pub use reads::{Answer, Read};
pub use setting_value::BadSetting;
pub use settings::{Defaults, MAX_TTL_SECONDS, Setting, Settings};
pub use state::{Guarded, Node, Shared};
pub use stats::{Advice, Stats, Trouble};
