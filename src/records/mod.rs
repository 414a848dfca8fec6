//! Records: counters and masks, with their days, actors, parents, rankings and changes.
//!
//! | File | Job |
//! |---|---|
//! | `routes` | The HTTP routes that each layout has, and `/capped` |
//! | `service` | Checks a request, and bounds its time and memory |
//! | `journal` | Carries each write to the next three |
//! | `deliveries` | Adds what children have changed to their parents |
//! | `feed` | The last records to change |
//! | `rankings` | Keep the candidates for top lists, and answer top queries |
//! | `store` | The keys, and the calls of the scripts in `lua/records/` |
//! | `update`, `periods` | A write and its result, and how days are grouped |

pub mod deliveries;
pub mod feed;
pub mod journal;
pub mod periods;
pub mod rankings;
pub mod routes;
pub mod service;
pub mod store;
pub mod update;
