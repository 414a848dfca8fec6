//! Envoy's rate-limit protocol and gRPC health checks, over the same service as HTTP.
//!
//! | Module | Job |
//! |---|---|
//! | `router` | What happens to every call: a token, a bounded message, a deadline, and metrics |
//! | `messages` | The protocol's messages. They are written out, so building needs no `protoc` |
//! | `convert` | From those to the service's own values, and back |
//! | `health` | `grpc.health.v1` |

mod convert;
mod health;
mod messages;
mod router;

pub use self::router::GrpcRouter;
