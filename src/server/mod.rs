//! Wires the service together, serves, and drains.
//!
//! | Module | Job |
//! |---|---|
//! | `lifecycle` | [`run`]: from the first contact with Redis to the end of the drain |
//! | `startup` | Waits for Redis, checks that it is fit, and registers the layouts |
//! | `connections` | Accepts HTTP and gRPC connections, within bounds |
//! | `socket` | Gives up on a caller who has stopped reading |
//! | `reload` | Reads the config file and Envoy's rules again when they change |
//! | `background` | Follows the registry, and Redis's clock and health, and tidies the metrics |

mod background;
mod connections;
mod lifecycle;
mod reload;
mod socket;
mod startup;

pub use self::connections::ConnectionLimits;
pub use self::lifecycle::{Listeners, ServerOptions, run};
pub use self::reload::{ConfigFile, EnvoyDirectory};
