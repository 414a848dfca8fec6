//! Layouts: the fields of a record, their versions, and the registry that all instances share.
//!
//! | File | Job |
//! |---|---|
//! | `routes`, `permitted` | `/layouts`, and the extractor for the layout that a request is about |
//! | `registry`, `meters` | The registered layouts, and their metrics |
//! | `directory`, `file` | Read the layout files |
//! | `lineage` | All the versions of one layout, and which days they keep |
//! | `compatibility`, `evolution` | Which changes between versions are safe, and how to describe one |
//! | `kinship` | Whether a layout fits those of its parents |
//! | `definition`, `field` | What one version says |
//! | `counting`, `sums`, `parents` | Its options for votes: what they mean, and what is refused |
//! | `layout`, `cells` | Where that puts each value |
//! | `codec`, `entry` | Values as bits, and as an entry of a bucket |
//! | `link` | A record's parents as bytes |
//! | `page`, `buckets`, `memory` | How records share keys, and what a key costs |

pub mod actor_list;
pub mod advice;
pub mod buckets;
pub mod cells;
pub mod codec;
pub mod compatibility;
pub mod counting;
pub mod definition;
pub mod directory;
pub mod entry;
pub mod evolution;
pub mod field;
pub mod file;
pub mod kinship;
pub mod layout;
pub mod lineage;
pub mod link;
pub mod memory;
pub mod meters;
pub mod page;
pub mod parents;
pub mod permitted;
pub mod registry;
pub mod routes;
pub mod sums;
