//! The three calls of a reservation.

use serde_json::{Value, json};

use super::service::Checked;
use super::{Client, Reply};

/// A reservation's text.
#[derive(Clone)]
pub struct Held(pub String);

impl Client {
    pub fn reserve(&self, checks: &[Value], ttl_seconds: u64) -> Reply {
        self.send(
            "POST",
            "/_/reservations",
            json!({ "checks": checks, "ttl_seconds": ttl_seconds }),
        )
    }

    pub fn settle(&self, held: &Held, costs: &[u64]) -> Reply {
        self.send("POST", &held.path("settle"), json!({ "costs": costs }))
    }

    pub fn renew(&self, held: &Held, ttl_seconds: u64) -> Reply {
        self.send("POST", &held.path("renew"), json!({ "ttl_seconds": ttl_seconds }))
    }
}

impl Reply {
    /// Asserts that a reservation was given.
    #[track_caller]
    pub fn held(self) -> Held {
        self.status(200).held()
    }
}

impl Checked {
    #[track_caller]
    pub fn held(self) -> Held {
        Held(self.json["reservation"].as_str().unwrap().to_owned())
    }
}

impl Held {
    pub fn path(&self, action: &str) -> String {
        format!("/_/reservations/{}/{action}", self.0)
    }
}
