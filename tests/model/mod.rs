//! Seeded random operations, against independent models.

mod clock;
mod layouts;
mod ledger;
mod metering;
mod records;
mod relay;
mod timelines;
mod windows;
