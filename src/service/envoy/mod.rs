//! Decisions on Envoy's descriptors, for gRPC and for JSON.
//!
//! | Module | Job |
//! |---|---|
//! | `operations` | Checks a request, and puts its answer together |
//! | `rulebook` | The domains in force, with a policy and meters for each rule |
//! | `matching` | Finds each descriptor's limit |
//! | `counting` | Charges them, and says where each stands |

mod counting;
mod matching;
mod operations;
mod rulebook;

pub use self::operations::EnvoyService;
pub use self::rulebook::Rulebook;
