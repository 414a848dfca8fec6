//! Rate limits: policies, windows, periods, reservations and the gate.
//!
//! | File | Job |
//! |---|---|
//! | `routes` | The HTTP routes |
//! | `service` | Checks a request, and decides what its caller is told |
//! | `store` | The keys, and the calls of the scripts in `lua/limits/` |
//! | `meters` | The metrics of each policy |
//! | `config` | Reads a policy from the config file |
//! | `policy`, `window`, `address` | What a policy says, and which ids are one |
//! | `evaluation` | What Redis says of a hit |

pub mod address;
pub mod config;
pub mod evaluation;
pub mod meters;
pub mod policy;
pub mod routes;
pub mod service;
pub mod store;
pub mod window;
