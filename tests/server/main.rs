//! The module on real servers, one file a topic.

#[cfg(target_os = "linux")] // It needs `ulimit -v`.
mod damage;
mod docs;
mod filter;
mod following;
mod guard;
mod neighbours;
mod operating;
mod permissions;
mod random_commands;
