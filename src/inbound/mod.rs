//! What HTTP and gRPC read alike: a request's `token`, and its `body`.

pub mod body;
pub mod token;
