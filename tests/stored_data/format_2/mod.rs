//! `tests/fixtures/format-2`. Each expected value follows from the requests in its `write.sh`.

mod envoy;
mod limits;
mod rankings;
mod records;
mod reservations;

use serde_json::Value;

use super::fixture::{Fixture, columns};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2");

/// A Thursday, half an hour after the last write, so that no key has expired.
const NOW: &str = "2026-04-16T12:30:00Z";

fn open() -> Fixture {
    Fixture::load(FOLDER, NOW, &["--envoy-rules", &format!("{FOLDER}/rules")])
}

/// One member of each window of a limiter. `query` starts with the policy's name.
#[track_caller]
fn windows(fixture: &Fixture, id: &str, query: &str, member: &str) -> Value {
    let reply = fixture.app.get(&format!("/ratelimit/{id}/window?policy={query}")).ok();
    reply["windows"].as_array().unwrap().iter().map(|window| window[member].clone()).collect()
}

#[track_caller]
fn used(fixture: &Fixture, id: &str, query: &str) -> Value {
    windows(fixture, id, query, "used")
}
