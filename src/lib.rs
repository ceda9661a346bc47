//! cacheguard: a Redis module that stops cache penetration.

mod host;
