//! One file a parser, each with `seeds`, which are valid inputs, and `check`, which takes any bytes
//! and panics on a fault. The property tests and the targets in `tests/fuzz` both run them.

pub mod arguments;
pub mod chunks;
pub mod forge;
pub mod lines;
pub mod stored;
