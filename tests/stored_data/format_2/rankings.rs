//! Rankings list what they did, and claim to be complete only where they are.

use serde_json::{Value, json};

use super::{Fixture, columns, open};
use crate::support::until;

/// The ids with their values, and whether the list is complete. `query` starts with the field.
#[track_caller]
fn top(fixture: &Fixture, layout: &str, query: &str) -> (Value, bool) {
    let reply = fixture.app.get(&format!("/{layout}:top?field={query}")).ok();
    (columns(&reply["records"], &["id", "value"]), reply["complete"].as_bool().unwrap())
}

#[test]
fn rankings_of_totals_and_days_open() {
    let fixture = open();
    let (long, escaped, edge) = ("a".repeat(65), "a:{b} é", 1_i64 << 53);
    for (layout, query, records) in [
        (
            "links/stats",
            "visits",
            json!([["2", 70_050], ["1", 307], ["178", 21], [long, 8], [escaped, 1]]),
        ),
        ("links/stats", "visits&to=2026-04-14", json!([["1", 306], ["2", 50]])),
        ("links/stats", "visits&to=2026-04-15", json!([["2", 70_000], ["1", 1]])),
        ("links/stats", "visits&to=2026-04-16", json!([["178", 21], [long, 8], [escaped, 1]])),
        ("links/stats", "visits&from=2026-04-14&limit=2", json!([["2", 70_050], ["1", 307]])),
        ("links/stats", "hours.1", json!([["1", 2]])),
        ("links/stats", "hours.1&to=2026-04-14", json!([["1", 2]])),
        ("links/stats", "hours.2", json!([["2", 4], ["1", 1]])),
        ("links/stats", "hours.2&to=2026-04-15", json!([["2", 4], ["1", 1]])),
        ("banks/sums", "net", json!([["big", edge + 1], ["small", edge]])),
        ("users/quota", "posts", json!([["7", 4]])),
        ("users/quota", "posts&to=2026-04-14", json!([["7", 5]])),
        ("pages/traffic", "views", json!([["home", 1_006], ["about", 30]])),
        ("pages/traffic", "views&to=2026-04-16", json!([["home", 6]])),
    ] {
        assert_eq!(top(&fixture, layout, query), (records, true), "{layout} {query}");
    }
}

#[test]
fn unfinished_rankings_are_rebuilt_and_a_newly_ranked_field_waits_for_migrate() {
    let fixture = open();
    // Its upper bound for the records that were skipped is 20, and is set aside.
    let votes = json!([["4", 40], ["5", 35], ["3", 30], ["2", 20]]);
    assert_eq!(top(&fixture, "posts/votes", "up&limit=4"), (votes, true));
    // It allows for any value in a page that was damaged.
    let plays = json!([["5", 500], ["4", 400]]);
    assert_eq!(top(&fixture, "songs/plays", "count&limit=2"), (plays, true));
    // The version that ranks it has not been swept.
    let credit = || top(&fixture, "links/stats", "credit");
    assert_eq!(credit(), (json!([["147", 7]]), false));

    fixture.project.run(&["migrate"]).ok();
    until("the instance knows of the sweep", || credit() == (json!([["147", 7]]), true));
}

#[test]
fn rankings_follow_more_writes() {
    let fixture = open();
    fixture.app.post("/links/147/stats/visits:incr?by=400").ok();
    fixture.app.post("/posts/1/votes/up:incr?by=28").ok();
    for (layout, query, records) in [
        ("links/stats", "visits&limit=3", json!([["2", 70_050], ["147", 400], ["1", 307]])),
        ("links/stats", "visits&limit=2&to=2026-04-16", json!([["147", 400], ["178", 21]])),
        ("posts/votes", "up&limit=3", json!([["4", 40], ["1", 38], ["5", 35]])),
    ] {
        let expected = (records, true);
        until(&format!("{query} has the write"), || top(&fixture, layout, query) == expected);
    }
}
