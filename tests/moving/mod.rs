//! Packed actors, and moves from one placement to another.

mod actors;
