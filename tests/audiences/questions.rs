//! The replies to counts, lists, funnels and retention.

use serde_json::{Value, json};

use super::{ask, count, mark, on, start};
use crate::support::day;

#[test]
fn a_funnel_step_counts_those_in_every_step_before() {
    let (_redis, _project, app) = start();
    mark(&app, "view", -1, ["ana", "ben", "cy", "dee"]);
    mark(&app, "cart", 0, ["ana", "ben", "eve"]);
    mark(&app, "buy", 0, ["ana", "cy"]);
    let steps = ["view", "cart", "buy", "retrun", "view"].map(|event| on(event, -1, 0));
    assert_eq!(
        ask(&app, "funnel", json!({ "steps": steps })).ok(),
        json!({
            "steps": [
                { "count": 4, "of_previous": 1.0, "of_first": 1.0 },
                { "count": 2, "of_previous": 0.5, "of_first": 0.5 },
                { "count": 1, "of_previous": 0.5, "of_first": 0.25 },
                { "count": 0, "of_previous": 0.0, "of_first": 0.0 },
                { "count": 0, "of_previous": null, "of_first": 0.0 },
            ],
            "unseen": ["retrun"],
        })
    );
}

#[test]
fn an_ordered_funnel_leaves_out_those_who_paid_before_they_saw_the_offer() {
    let (_redis, _project, app) = start();
    mark(&app, "pay", -5, ["early", "twice"]);
    mark(&app, "offer", -2, ["early", "twice", "same_day", "late"]);
    mark(&app, "pay", -2, ["same_day"]);
    mark(&app, "pay", 0, ["late", "twice"]);
    let steps = [on("offer", -7, 0), on("pay", -7, 0)];
    let paid = |ordered| {
        let reply = ask(&app, "funnel", json!({ "steps": steps, "ordered": ordered })).ok();
        reply["steps"][1].clone()
    };
    assert_eq!(paid(false)["count"], 4);
    assert_eq!(paid(true), json!({ "count": 3, "of_previous": 0.75, "of_first": 0.75 }));

    let refused = |steps| ask(&app, "funnel", json!({ "steps": steps, "ordered": true }));
    let compound = vec![steps[0].clone(), json!({ "not": steps[1] })];
    refused(compound).problem(400, "invalid_request").naming("`steps[1]` has an operator");
    refused(vec![steps[0].clone(); 101])
        .problem(400, "invalid_request")
        .naming("at most 100 steps");
}

#[test]
fn an_empty_store_has_no_shares_and_has_seen_nothing() {
    let (_redis, _project, app) = start();
    let nobody = json!({ "not": { "event": "view" } });
    ask(&app, "funnel", json!({ "steps": [nobody] })).status(200).has(json!({
        "steps": [{ "count": 0, "of_previous": null, "of_first": null }],
        "unseen": ["view"],
    }));
    let page = ask(&app, "list", json!({ "of": nobody })).ok();
    assert_eq!(page, json!({ "actors": [], "cursor": null, "unseen": ["view"] }));
}

#[test]
fn a_range_ends_today_and_starts_where_it_ends_unless_told() {
    let (_redis, _project, app) = start();
    mark(&app, "view", -2, 0..4);
    mark(&app, "view", -1, 4..6);
    mark(&app, "view", 0, 6..7);
    assert_eq!(count(&app, json!({ "event": "view" })), 1);
    assert_eq!(count(&app, json!({ "event": "view", "to": day(-1) })), 2);
    assert_eq!(count(&app, json!({ "event": "view", "from": day(-1) })), 3);
}

#[test]
fn retention_has_no_number_for_a_day_that_has_not_begun() {
    let (_redis, _project, app) = start();
    mark(&app, "join", -3, ["ana", "ben"]);
    mark(&app, "join", -1, ["cy"]);
    mark(&app, "open", -3, ["ana"]);
    mark(&app, "open", -2, ["ana", "ben", "cy"]);
    mark(&app, "open", 0, ["ben", "cy"]);
    let query = json!({ "cohort": "join", "returned": "open", "from": day(-3), "days": 3 });
    ask(&app, "retention", query).status(200).has(json!({
        "cohorts": [
            { "day": day(-3), "size": 2, "returned": [2, 0, 1] },
            { "day": day(-2), "size": 0, "returned": [0, 0, null] },
            { "day": day(-1), "size": 1, "returned": [1, null, null] },
            { "day": day(0), "size": 0, "returned": [null, null, null] },
        ],
        "unseen": [],
    }));
}

#[test]
fn pages_name_each_lasting_member_once_while_others_come_and_go() {
    let (_redis, _project, app) = start();
    let lasting = |number| format!("lasting-{number:04}");
    mark(&app, "view", 0, (0..3_000).map(lasting));
    let (mut query, mut named) = (json!({ "of": { "event": "view" } }), Vec::new());
    for turn in 0.. {
        let page = ask(&app, "list", query.clone()).ok();
        let actors: Vec<String> = serde_json::from_value(page["actors"].clone()).unwrap();
        assert!((1..=1_000).contains(&actors.len()));
        app.call("DELETE", &format!("/events/view/actors/{}", actors[0])).ok();
        mark(&app, "view", 0, (0..50).map(|number| format!("new-{turn}-{number}")));
        named.extend(actors.into_iter().filter(|actor| actor.starts_with("lasting")));
        match &page["cursor"] {
            Value::Null => break,
            cursor => query["cursor"] = cursor.clone(),
        }
    }
    named.sort();
    assert_eq!(named, (0..3_000).map(lasting).collect::<Vec<_>>());
}

#[test]
fn the_examples_in_the_api_document_make_a_funnel() {
    let (_redis, _project, app) = start();
    let document = app.get("/openapi.json").ok();
    let try_out = |path: &str| {
        let body = &document["paths"][path]["post"]["requestBody"]["content"]["application/json"];
        let schema = document.pointer(&body["schema"]["$ref"].as_str().unwrap()[1..]).unwrap();
        app.send("POST", path, &schema["examples"][0]).ok()
    };
    try_out("/events:batchMark");
    assert_eq!(try_out("/audiences:funnel")["steps"][2]["of_first"], 0.25);
    assert_eq!(try_out("/audiences:count")["count"], 3);
    assert_eq!(try_out("/audiences:list")["actors"], json!(["ben"]));
    assert_eq!(try_out("/audiences:retention")["cohorts"][0]["size"], 1);
}
