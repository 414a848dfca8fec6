//! What callers are told, and what is stored, while Redis, the network or the service fails.

mod cluster;
mod dead_shard;
mod failing_open;
mod hosted;
mod lost_replies;
mod moving_slots;
mod no_room;
mod outages;
mod overload;
mod pipelining;
mod replicas;
#[cfg_attr(not(target_os = "linux"), allow(unused, reason = "the soak needs Linux"))]
pub mod rig;
mod security;
mod sentinel;
mod slow_readers;
#[cfg(target_os = "linux")]
mod soak;
mod topologies;
mod wait_replicas;
mod workers;
