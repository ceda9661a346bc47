//! The module on real servers, one file a topic.

#[cfg(target_os = "linux")] // It needs `ulimit -v`.
mod damage;
mod docs;
mod filter;
mod guard_answers;
mod guard_block;
mod guard_breaker;
mod guard_cases;
mod guard_errors;
mod guard_fills;
mod guard_limits;
mod guard_memory;
mod guard_mixed;
mod guard_settings;
mod guard_stats;
mod operating;
mod permissions;
mod random_commands;
