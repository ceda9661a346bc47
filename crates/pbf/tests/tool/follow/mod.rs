//! `pbf follow`, whatever the database: its life, and the faults that it rides out.
//!
//! | File | Job |
//! |---|---|
//! | `life` | Starting, changes, rebuilds, stopping, and two followers, step by step |
//! | `topologies`, `soak` | Faults under traffic: on Cluster and Sentinel, and for as long as asked |
//! | `traffic`, `ledger` | Writers that never call Redis, and the judgement of each read |
//! | `database`, `mysql` | What those need of a database |

mod database;
mod ledger;
mod life;
mod mysql;
mod soak;
mod topologies;
mod traffic;
