//! Data that an earlier release stored must open in this one. Expected values here never change.

mod fixture;
mod format_2;
mod markers;
mod reads;
mod writes;
