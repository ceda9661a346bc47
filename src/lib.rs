//! cacheguard
