//! An actor holds at most one value of a choice.

use serde_json::json;

use super::{start, total_and_days};
use crate::support::{PLACEMENTS, in_parallel};

#[test]
fn a_vote_switches_in_one_step_with_its_day_and_says_what_it_replaced() {
    for placement in PLACEMENTS {
        let (app, _redis, _project) = start(placement);
        let vote =
            |method, field| app.call(method, &format!("/t/1/r/{field}/actors/ana")).status(200);
        vote("PUT", "up").has(json!({ "changed": true, "replaced": null, "value": 1 }));
        vote("PUT", "poll.2").has(json!({ "changed": true, "replaced": null }));
        let values = json!({ "up": 0, "down": 1, "score": -1, "poll": [0, 0, 1], "views": 0, "reads": 0, "visitors": 0 });
        vote("PUT", "down").has(json!({ "changed": true, "replaced": "up", "values": values }));
        vote("PUT", "down").has(json!({ "changed": false, "replaced": null, "values": values }));
        vote("DELETE", "up").has(json!({ "changed": false, "values": values }));
        assert_eq!(total_and_days(&app, "t/1/r", "up"), [0; 4]);
        assert_eq!(total_and_days(&app, "t/1/r", "score"), [-1, 0, 0, -1]);

        assert_eq!(
            vote("GET", "up").json,
            json!({ "id": "1", "field": "up", "value": 0, "acted": false })
        );
        vote("GET", "poll.2").has(json!({ "field": "poll.2", "value": 1, "acted": true }));
        vote("PUT", "poll.0").has(json!({ "replaced": "poll.2" }));
        let batch = app.send("POST", "/t/r:batchGet", json!({ "ids": [1], "actor": "ana" })).ok();
        assert_eq!(batch["records"][0]["acted"], json!(["down", "poll.0"]));
        assert_eq!(
            vote("PUT", "views").json,
            json!({ "id": "1", "field": "views", "value": 1, "changed": true })
        );
    }
}

#[test]
fn a_switch_to_a_full_value_is_refused_whole_and_one_from_a_zeroed_value_succeeds() {
    let (app, _redis, _project) = start("");
    app.call("PUT", "/t/1/r/poll.0/actors/ana").ok();
    app.send("PUT", "/t/1/r/poll.1", json!({ "value": 3 })).ok();
    app.call("PUT", "/t/1/r/poll.1/actors/ana").problem(409, "overflow").naming("poll.1");
    app.get("/t/1/r/poll.0/actors/ana").status(200).has(json!({ "value": 1, "acted": true }));

    app.send("PUT", "/t/1/r/poll.0", json!({ "value": 0 })).ok();
    let reply = app.call("PUT", "/t/1/r/poll.2/actors/ana").ok();
    assert_eq!(
        (&reply["replaced"], &reply["values"]["poll"]),
        (&json!("poll.0"), &json!([0, 3, 1]))
    );
}

#[test]
fn a_switch_that_is_sent_again_gets_its_first_reply_and_undoes_no_later_one() {
    let (app, _redis, _project) = start("");
    app.call("PUT", "/t/1/r/up/actors/ana").ok();
    let keyed = app.with("Idempotency-Key", "k");
    let first = keyed.call("PUT", "/t/1/r/down/actors/ana").ok();
    app.call("PUT", "/t/1/r/up/actors/ana").ok();
    assert_eq!(keyed.call("PUT", "/t/1/r/down/actors/ana").ok(), first);
    assert_eq!(first["replaced"], "up");
    app.get("/t/1/r/score").status(200).has(json!({ "value": 1 }));
}

#[test]
fn voters_who_race_through_two_instances_have_one_vote_each() {
    let (first, _redis, project) = start("");
    let apps = [first, project.serve()];
    in_parallel(8, 800, |n| {
        apps[n / 2 % 2]
            .call("PUT", &format!("/t/1/r/{}/actors/{}", ["up", "down"][n % 2], n / 4))
            .ok()
    });
    let values = &apps[0].get("/t/1/r").ok()["values"];
    assert_eq!(values["up"].as_i64().unwrap() + values["down"].as_i64().unwrap(), 200);
}
