//! What the product does, for any protocol. Every default and every rule that is not about a
//! protocol's syntax is here.
//!
//! A request first becomes a [`Caller`]. A caller turns the name of a layout or a policy into a
//! `PermittedLayout` or a `PermittedPolicy`, and the operations accept nothing else, so a protocol
//! cannot forget to authorize.
//!
//! | Module | Job |
//! |---|---|
//! | `facade` | [`Service`], which holds all the others |
//! | `rules` | The policies, tokens and calendar in force |
//! | `access` | Who is calling, and what their token covers |
//! | `layouts` | Finding, authorizing and listing layouts; records that hit a cap |
//! | `records` | Reading and changing records |
//! | `reports` | Reading across records: top lists, histories of many, and listings |
//! | `masks` | Changing and checking flags |
//! | `limits` | Rate-limit decisions, reservations, and what operators see and change |
//! | `envoy` | Decisions on Envoy's descriptors |
//! | `audiences` | Marks, and queries about them |
//! | `audit` | The log of who changed what |
//! | `seal` | Cursors and reservations as text |
//! | `validate` | Bounds on batches, numbers and days |
//! | `reply_size`, `budget` | How large a reply may be, and how many large ones may exist at once |
//! | `deadline` | When an operation has to end |
//! | `error` | Why an operation failed |

mod access;
pub mod audiences;
mod audit;
mod budget;
mod deadline;
pub mod envoy;
mod error;
mod facade;
pub mod layouts;
pub mod limits;
pub mod masks;
pub mod records;
mod reply_size;
pub mod reports;
mod rules;
mod seal;
mod validate;

pub use self::access::{Caller, Requirement};
pub use self::budget::{ReplyBudget, Reservation, Reserved};
pub use self::deadline::deadline_after;
pub use self::error::ServiceError;
pub use self::facade::{Service, ServiceSettings};
pub use self::rules::Rules;
pub use self::validate::Batch;
