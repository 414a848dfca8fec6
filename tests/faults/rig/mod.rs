//! The means to break things, and to check what is left.

mod background;
mod calendar;
mod expected;
mod fault;
mod held_hits;
mod info;
mod notes;
mod proxy;
mod replication;
mod requests;
mod slot_move;
mod tls;
mod tour;
mod traffic;
mod updates;

pub use self::background::in_background;
pub use self::calendar::Calendar;
pub use self::fault::{DURABLE, Fault, durable_redis};
pub use self::held_hits::HeldHits;
pub use self::info::{is_primary, node_id, statistic};
pub use self::notes::Counts;
pub use self::proxy::Proxy;
pub use self::replication::{Sentinel, cluster_with_a_replica, replica_of, wait_until_copied};
pub use self::requests::{INCREMENT, VIEWS, persist, serve_hastily};
pub use self::slot_move::{SlotMove, owner};
pub use self::tls::Certificates;
pub use self::tour::tour;
pub use self::traffic::Traffic;
pub use self::updates::{FIELDS, Retry, Shape};
