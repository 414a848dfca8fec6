//! Seeded random operations, against independent models.

mod clock;
mod layouts;
mod records;
mod timelines;
mod windows;
