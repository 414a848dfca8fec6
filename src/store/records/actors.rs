//! Memberships, for the commands that work on all of an actor's.
