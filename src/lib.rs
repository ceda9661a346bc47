//! cacheguard: a Redis module that stops cache penetration.
//!
//! The core decides; this crate opens keys, asks it, and does what it says. Imports run one way,
//! down this list:
//!
//! | File | Job |
//! |---|---|
//! | `events`, `config` | What the server tells the module outside commands |
//! | `commands` | Opens a request's keys and calls the core |
//! | `effects`, `reply` | Do what the core said |
//! | `filter_type`, `placeholder_type` | The two data types |
//! | `server`, `memory`, `clock` | The answers to the core's questions |
//! | `state`, `watched` | What the module keeps |
//! | `sys` | The C API behind safe types; the only unsafe code |

mod clock;
mod commands;
mod config;
mod effects;
mod events;
mod filter_type;
mod memory;
mod placeholder_type;
mod reply;
mod server;
mod state;
#[allow(unsafe_code)]
mod sys;
mod watched;

sys::loading::entry_point!(load);

fn load(ctx: &sys::Ctx) -> Result<(), String> {
    lazy_static::initialize(&clock::CLOCK);
    sys::configs::register(ctx, config::table())?;
    commands::register(ctx)?;
    sys::data_type::register::<filter_type::FilterValue>(ctx)?;
    sys::data_type::register::<placeholder_type::PlaceholderValue>(ctx)?;
    sys::hooks::register::<events::Events>(ctx)
}
