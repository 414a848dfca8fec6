//! The keys of audiences.
