//! What layouts, values, days and policies mean. Nothing here does any input or output.
//!
//! | Module | Job |
//! |---|---|
//! | `definition`, `field` | What one layout file says, and the type and range of a field |
//! | `layout`, `cells`, `page` | One version, with the place of every value worked out |
//! | `buckets`, `columns`, `entry` | Packed storage: where a record is, and the form of its values |
//! | `lineage` | All the versions of one layout, and which days they keep |
//! | `compatibility`, `evolution` | Whether a new version is safe, and how it differs |
//! | `update`, `receipt` | A write to one record, and what came of it |
//! | `codec` | A record's values, and their form as bits |
//! | `rankings` | Which records may have the highest values, and which of them do |
//! | `periods` | Cuts a range of days into weeks or months |
//! | `memory` | Estimates what Redis takes for a key |
//! | `limits` | Rate-limit policies, and the answer to a hit |
//! | `envoy` | Envoy's requests, and the rules that match them |
//! | `audiences` | Who did what on which day |
//! | `access` | Tokens, and what each may do |
//! | `calendar` | Days in a time zone |
//! | `id`, `digest` | Ids and names, and short hashes of them |
//! | `bounds` | The most that a caller or a file may ask for |

pub mod access;
pub mod audiences;
pub mod bounds;
pub mod buckets;
pub mod calendar;
pub mod cells;
pub mod codec;
pub mod columns;
mod compatibility;
pub mod definition;
pub mod digest;
pub mod entry;
pub mod envoy;
pub mod evolution;
pub mod field;
pub mod id;
pub mod layout;
pub mod limits;
pub mod lineage;
pub mod memory;
pub mod page;
pub mod periods;
pub mod rankings;
pub mod receipt;
pub mod update;
