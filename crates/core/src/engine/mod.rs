//! The commands. Each takes what its keys hold, and gives a [`Response`] and [`Effects`].
//!
//! A host does the same for every command: it opens the keys that the request names, calls one
//! function from here, sends the response, and applies the effects. It does that last step after an
//! error too, and only once it has let go of the state and the filter.
//!
//! Every write goes in one order: validate, change, tell replicas and watchers if anything changed.
//!
//! | File | Job |
//! |---|---|
//! | `filter_commands` | The way in to every command whose only key is a filter |
//! | `adds`, `rebuild_commands`, `follow_commands` | Those of them that add and rebuild, and a follower's |
//! | `guard_commands` | The commands that have a cache key |
//! | `census` | The sums over all filters, for INFO |
//! | `call`, `effects` | What a command asks of its host, and what it tells it to do |
//! | `state`, `value`, `room` | The module's state, a filter key's value, and whether it fits |

mod adds;
mod call;
mod census;
mod effects;
mod filter_commands;
mod follow_commands;
mod guard_commands;
mod rebuild_commands;
mod room;
mod state;
mod value;

pub use call::{Call, Host, Response};
pub use census::Census;
pub use effects::{Chore, Effects, Garbage, Replicated, Word, Write};
pub use filter_commands::filter_command;
pub use guard_commands::{Batch, guard_command, put_placeholder, wake};
pub use rebuild_commands::drop_idle_build;
pub use room::ServerRoom;
pub use state::{Config, State};
pub use value::{FilterKey, Value};
