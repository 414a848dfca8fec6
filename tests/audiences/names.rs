//! The bound on event names.

use serde_json::{Value, json};

use super::{ask, start};
use crate::support::{Client, Reply};

const NAMES: &str = "tb:event_names";

fn mark_events(client: &Client, numbers: impl IntoIterator<Item = usize>) -> Reply {
    let mark = |number| json!({ "event": format!("e{number}"), "actor": "ann" });
    let marks: Value = numbers.into_iter().map(mark).collect();
    client.send("POST", "/events:batchMark", json!({ "marks": marks }))
}

fn fill(client: &Client, count: usize) {
    for first in (0..count).step_by(1_000) {
        mark_events(client, first..count.min(first + 1_000)).ok();
    }
}

fn unseen(client: &Client, event: &str) -> Value {
    ask(client, "count", json!({ "of": { "event": event } })).ok()["unseen"].take()
}

#[test]
fn a_new_name_past_ten_thousand_refuses_its_whole_batch_on_any_instance() {
    let (redis, project, app) = start();
    fill(&app, 9_999);
    let today = jiff::Timestamp::now().as_second() / 86_400;
    assert_eq!(redis.get::<i64>(&["ZSCORE", NAMES, "e0"]), (today + 90) * 86_400);

    let other = project.serve();
    mark_events(&other, [0, 20_000, 20_001]).problem(400, "invalid_request").naming("marks[1]");
    assert_eq!(unseen(&app, "e20000"), json!(["e20000"]));
    mark_events(&other, [0, 20_001]).ok();
    app.call("PUT", "/events/late/actors/bo").problem(400, "invalid_request").naming("10000 event");
    app.call("PUT", "/events/e20001/actors/bo").ok();
}

#[test]
fn a_name_whose_marks_have_expired_makes_room_and_one_older_than_the_list_keeps_working() {
    let (redis, project, app) = start();
    mark_events(&app, [30_000]).ok();
    redis.run(&["DEL", NAMES]);
    fill(&app, 10_000);
    let app = project.serve();
    mark_events(&app, [30_000, 20_000]).problem(400, "invalid_request").naming("marks[1]");
    app.call("PUT", "/events/e30000/actors/bo").ok();

    redis.run(&["ZADD", NAMES, "1", "e7", "2", "e8"]);
    mark_events(&app, [7, 20_000]).ok();
    assert_eq!((unseen(&app, "e7"), unseen(&app, "e8")), (json!([]), json!(["e8"])));
    mark_events(&app, [20_001]).problem(400, "invalid_request");
    assert_eq!(redis.get::<usize>(&["ZCARD", NAMES]), 10_000);
}
