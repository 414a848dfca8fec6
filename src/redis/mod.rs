//! Carries calls to the right Redis server, and says truthfully what became of each.
//!
//! It knows nothing of records or limits. A call goes down this list:
//!
//! | File | Job |
//! |---|---|
//! | `batcher`, `batch_script` | Take operations that can share a script call |
//! | `lane` | Joins those that wait together for one primary into batches |
//! | `client` | [`Redis`], which the store holds |
//! | `admission` | Bounds the operations that wait for Redis |
//! | `delivery` | Routes calls to their servers, in rounds, until each has a result |
//! | `node_batch` | Sends the calls for one server as one pipeline |
//! | `replica_wait` | Ends a pipeline of writes, so that replicas confirm them |
//! | `retry` | Decides from a reply whether its call may be sent again |
//! | `topology`, `discovery`, `slot_map` | Know which server holds which slots |
//! | `sharding`, `scratch` | Find the shards that hide behind one address |
//! | `sent_scripts` | Sends a script's source to each server once |
//! | `offsets`, `role` | Tell whether a replica is current enough to answer |
//! | `node`, `channel`, `connector` | One server, and the connections to it |
//!
//! Beside that path:
//!
//! | File | Job |
//! |---|---|
//! | `call`, `slot`, `error` | What is sent, where it belongs, and how it can fail |
//! | `endpoint`, `options` | The URL, and the flags that concern Redis |
//! | `health`, `time` | Ask the servers about their state and their clocks |
//! | `probe` | Shows that Redis takes writes while the service itself is overloaded |
//! | `scan` | Walks the keys of every primary |

mod admission;
mod batch_script;
mod batcher;
mod call;
mod channel;
mod client;
mod connector;
mod delivery;
mod discovery;
mod endpoint;
mod error;
pub mod health;
mod lane;
mod node;
mod node_batch;
mod offsets;
mod options;
mod probe;
mod replica_wait;
mod retry;
mod role;
mod scan;
mod scratch;
mod sent_scripts;
mod sharding;
mod slot;
mod slot_map;
mod time;
mod topology;

pub use self::admission::Workload;
pub use self::batch_script::{BatchScript, CALL_WEIGHT_MAX, call_length};
pub use self::batcher::Batcher;
pub use self::call::{Access, Call, Script};
pub use self::client::Redis;
pub use self::endpoint::{Credentials, Endpoint};
pub use self::error::{CallError, Cause, parse};
pub use self::options::Options;
pub use self::probe::start_probing;
pub use self::scan::{SCAN_STEP_KEYS, Scan, ScanPosition};
pub use self::scratch::ScratchKeys;
pub use self::slot::Slot;
pub use self::time::ServerTime;
