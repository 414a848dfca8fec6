//! Marks, set queries, and erasing an actor.
