//! Carries calls to the right Redis server, and says truthfully what became of each.
//!
//! It knows no feature. A call goes down this list:
//!
//! | File | Job |
//! |---|---|
//! | `batcher`, `batch_script` | Join operations that wait together into script calls |
//! | `outbox` | Sends notes for operators' lists in the background |
//! | `client`, `admission` | [`Redis`], and the bounds on the operations that wait for it |
//! | `delivery`, `retry` | Route calls in rounds, and decide which may be sent again |
//! | `node_batch`, `replica_wait` | Send one server's calls as a pipeline, and have replicas confirm it |
//! | `topology`, `discovery`, `slot_map`, `sharding` | Know which server holds which slots |
//! | `replicas` | Tells whether a replica is current enough to answer |
//! | `node`, `channel`, `connector` | One server, the choice of a connection, and the pool |
//!
//! Beside that path:
//!
//! | File | Job |
//! |---|---|
//! | `context` | What every feature's store holds |
//! | `call`, `slot` | What is sent, and where it belongs |
//! | `script`, `sent_scripts`, `today` | Embed the Lua, load it on each server, and have it confirm the day |
//! | `error`, `store_error` | Why a call failed, and why a store's operation did |
//! | `endpoint` | The URL, and the flags that concern Redis |
//! | `health`, `time`, `probe` | Ask the servers about their state, their clocks, and whether they take writes |
//! | `own_view` | Reads what a Cluster node says of itself |
//! | `primaries` | Tells whether a primary has been replaced |
//! | `connected_replicas` | Waits until no failover can lose what has been done |
//! | `scan` | Walks the keys of every primary |

mod admission;
mod batch_script;
mod batcher;
mod call;
mod channel;
mod client;
mod connected_replicas;
mod connector;
mod context;
mod delivery;
mod discovery;
mod endpoint;
mod error;
pub mod health;
mod node;
mod node_batch;
mod outbox;
mod own_view;
mod primaries;
mod probe;
mod replica_wait;
mod replicas;
mod retry;
mod scan;
mod script;
mod sent_scripts;
mod sharding;
mod slot;
mod slot_map;
mod store_error;
mod time;
mod today;
mod topology;

pub use self::admission::Workload;
pub use self::batch_script::{BatchScript, CALL_WEIGHT_MAX, call_length};
pub use self::batcher::Batcher;
pub use self::call::{Access, Call};
pub use self::channel::Channel;
pub use self::client::Redis;
pub use self::context::{Context, Namespace, escape, unescape};
pub use self::endpoint::{Credentials, Endpoint, Options};
pub use self::error::{CallError, Cause, parse};
pub use self::outbox::{LatestMembers, Notes, Outbox};
pub use self::primaries::Primaries;
pub use self::probe::start_probing;
pub use self::scan::{SCAN_STEP_KEYS, Scan, ScanPosition};
pub(crate) use self::script::{Script, script};
pub use self::slot::{ScratchKeys, Slot};
pub use self::store_error::{Result, StoreError, Unreadable, isolate_damage};
pub use self::time::ServerTime;
pub use self::today::{DaySpan, call_on_its_day, read_wrong_day};
