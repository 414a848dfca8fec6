//! The routes of a layout with fields, and what masks share with them.
//!
//! | Module | Job |
//! |---|---|
//! | `field`, `record`, `history`, `actors` | The handlers for one record |
//! | `batch_get`, `batch_update`, `batch_history` | The handlers for many |
//! | `top`, `list` | The handlers that find records and actors |
//! | `input` | The record, field and idempotency key that a request names |
//! | `write` | The last steps of every write to one record |
//! | `values`, `refusals` | How values and refused writes appear in replies |

pub mod actors;
pub mod batch_get;
pub mod batch_history;
pub mod batch_update;
pub mod field;
pub mod history;
pub mod input;
pub mod list;
pub mod record;
pub mod refusals;
pub mod top;
pub mod values;
pub mod write;
