//! A parent is the sum of its children, day by day.

use serde_json::json;

use super::{
    DAILY, add, assert_karma, child, files, link, start, total_and_days, wait_until_drained,
};
use crate::support::{PLACEMENTS, Project, Redis, day, layout, token, until};

#[test]
fn a_parent_follows_every_kind_of_change_in_its_total_and_its_days() {
    for placement in PLACEMENTS {
        let (app, redis, project) = start(placement);
        add(&app, 1, "up", 10, -2);
        link(&app, 1, json!({ "author": "ana" }));
        assert_karma(&app, "ana", [10, 10, 0, 0]);
        link(&app, 2, json!({ "author": "ana", "community": "rust" }));
        app.get("/t/2/r").status(200).has(json!({ "exists": false }));
        add(&app, 2, "up", 5, -1);
        app.call("PUT", "/t/1/r/up/actors/cy").ok();
        app.call("PUT", "/t/1/r/down/actors/cy").ok();
        assert_karma(&app, "ana", [14, 10, 5, -1]);

        app.send("PUT", "/t/1/r/up", json!({ "value": 4 })).ok();
        app.post("/u/ana/k/karma:incr?by=100").ok();
        assert_karma(&app, "ana", [108, 10, 5, 99]);
        link(&app, 1, json!({ "author": "bo" }));
        assert_karma(&app, "bo", [3, 10, 0, -1]);
        assert_karma(&app, "ana", [105, 0, 5, 100]);
        project.run(&["erase", "cy"]).ok();
        assert_eq!(total_and_days(&app, "u/bo/k", "karma"), [4, 10, 0, 0]);

        app.call("DELETE", "/t/1/r").ok();
        link(&app, 2, json!({ "author": null }));
        assert_karma(&app, "bo", [0; 4]);
        assert_karma(&app, "ana", [100, 0, 0, 100]);
        assert_eq!(total_and_days(&app, "c/rust/t", "score"), [5, 0, 5, 0]);
        assert_eq!(app.get("/t/1/r:parents").ok(), json!({ "id": "1", "parents": {} }));
        assert_eq!(
            app.get("/t/2/r:parents").ok(),
            json!({ "id": "2", "parents": { "community": "rust" } })
        );
        assert!(project.run(&["inspect", "t/r", "2"]).ok().contains("parent community: \"rust\""));

        wait_until_drained(std::slice::from_ref(&redis));
        until("every receipt is set to expire", || {
            redis.keys("*:receipts:*").iter().all(|key| redis.get::<i64>(&["TTL", key]) > 0)
        });
    }
}

#[test]
fn a_parent_is_deleted_only_after_its_children_and_then_stays_gone() {
    for placement in PLACEMENTS {
        let (app, redis, project) = start(placement);
        let other = project.serve();
        (1..=2).for_each(|id| link(&app, id, json!({ "author": "ana" })));
        add(&app, 1, "up", 5, -1);
        other.call("DELETE", "/u/ana/k").problem(409, "has_children").naming("children (2)");
        assert_eq!(total_and_days(&app, "u/ana/k", "karma"), [5, 0, 5, 0]);

        app.call("DELETE", "/t/1/r").ok();
        other.call("DELETE", "/u/ana/k").problem(409, "has_children").naming("children (1)");
        add(&app, 2, "up", 3, 0);
        link(&app, 2, json!({ "author": null }));
        other.call("DELETE", "/u/ana/k").status(204);
        wait_until_drained(std::slice::from_ref(&redis));
        app.get("/u/ana/k").status(200).has(json!({ "exists": false }));
        assert_eq!(redis.keys("tb:u/k:{*"), [""; 0]);
    }
}

#[test]
fn a_set_of_a_parent_comes_after_all_that_its_children_have_written_through_any_instance() {
    let (app, redis, project) = start("");
    let other = project.serve();
    link(&app, 1, json!({ "author": "ana" }));
    let batch = json!({ "updates": [{ "id": "ana", "set": { "karma": 100 } }] });
    for (method, path, body) in
        [("PUT", "/u/ana/k/karma", json!({ "value": 100 })), ("POST", "/u/k:batchUpdate", batch)]
    {
        add(&app, 1, "up", 5, 0);
        other.send(method, path, body).ok();
        wait_until_drained(std::slice::from_ref(&redis));
        assert_eq!(total_and_days(&app, "u/ana/k", "karma")[0], 100);
    }
}

#[test]
fn a_parent_that_saturates_raises_the_alert_and_refuses_no_write() {
    let redis = Redis::start();
    let fields = r#"{ name = "n", type = "i64", overflow = "sat" }"#;
    let parents = "[parents.a]\nlayout = \"p/small\"\nadds = { n = \"n\" }\n\
        [parents.b]\nlayout = \"p/wide\"\nadds = { \"n.1\" = \"n\" }";
    let files = [
        child(1, "", fields, parents),
        layout("p/small", 1, "", &["n i8 sat"]),
        layout("p/wide", 1, "daily = { zone = \"UTC\", keep_days = 1 }", &["n i64 sat len = 2"]),
    ];
    let app = Project::new(&redis.url()).layouts(&files).serve();
    link(&app, 1, json!({ "a": 7, "b": 7 }));
    // The wide parent no longer keeps that day, and takes the total all the same.
    add(&app, 1, "n", i64::MAX - 1, -2);
    until("the cap is listed", || app.get("/capped").text.contains("p/small"));
    assert_eq!(app.metric("tallybit_saturations_total", &[("layout", "p/small")]), Some(1.));
    for value in [i64::MAX - 1, i64::MIN + 1, 3] {
        app.send("PUT", "/t/1/r/n", json!({ "value": value })).ok();
        until("the parent has the exact value", || app.get("/p/7/wide/n.1").ok()["value"] == value);
    }
}

#[test]
fn any_id_is_a_parent_and_a_change_that_is_sent_again_undoes_no_later_one() {
    let (app, _redis, _project) = start("");
    let odd = "{a}:b=*%/é";
    let keyed = app.with("Idempotency-Key", "k");
    let first =
        keyed.send("PUT", "/t/1/r:parents", json!({ "author": "007", "community": odd })).ok();
    assert_eq!(first, json!({ "id": "1", "parents": { "author": "007", "community": odd } }));
    link(&app, 1, json!({ "author": 7 }));
    let again = keyed.send("PUT", "/t/1/r:parents", json!({ "community": odd, "author": "007" }));
    assert_eq!((again.header("idempotent-replayed"), &again.json), (Some("true"), &first));
    keyed
        .send("PUT", "/t/1/r:parents", json!({ "author": "x" }))
        .problem(422, "idempotency_mismatch");

    add(&app, 1, "up", 2, 0);
    assert_karma(&app, "7", [2, 0, 0, 2]);
    assert_karma(&app, "007", [0; 4]);
    super::assert_top(&app, "parent=community:%7Ba%7D:b%3D*%25/%C3%A9", "1=2");
}

#[test]
fn a_bad_change_of_parents_is_refused_by_name() {
    let redis = Redis::start();
    let mut files = files("");
    files[2] = layout("c/t", 1, &format!("{DAILY}\nids = \"dense\""), &["score i48 sat"]);
    let app = Project::new(&redis.url()).layouts(&files).serve();
    for (body, cause) in [
        (r#"{"author": "ana", "editor": "bo"}"#, "no parent \"editor\""),
        (r#"{"author": ""}"#, "cannot be empty"),
        (r#"{"author": "ana", "author": "bo"}"#, "named twice"),
        (r#"{"author": ["ana"]}"#, "author"),
        (r#"{"community": "rust"}"#, "dense ids"),
    ] {
        app.send("PUT", "/t/1/r:parents", body).problem(400, "invalid_request").naming(cause);
    }
    app.get("/t/1/r:parents").status(200).has(json!({ "parents": {} }));
    app.get("/u/ana/k:parents").problem(404, "not_found").naming("no `parents`");

    let document = app.get("/openapi.json").ok();
    let names =
        document["components"]["schemas"]["TRNewParents"]["properties"].as_object().unwrap();
    assert_eq!(Vec::from_iter(names.keys()), ["author", "community"]);
    assert_eq!(document["paths"].get("/u/{id}/k:parents"), None);
}

#[test]
fn reading_parents_takes_read_and_setting_them_takes_write() {
    let redis = Redis::start();
    day(0);
    let scopes = ["counts", "read", "write", "limit", "admin"];
    let mut config = scopes.map(|scope| token(scope, scope, &[scope], "")).concat();
    config += &token("other", "other", &scopes, "layouts = [\"u/k\"]");
    let app = Project::new(&redis.url()).layouts(&files("")).config(&config).serve();
    for secret in scopes.into_iter().chain(["other"]) {
        let client = app.with("Authorization", &format!("Bearer {secret}"));
        let status = |needed| if secret == needed { 200 } else { 403 };
        client.get("/t/1/r:parents").status(status("read"));
        client.send("PUT", "/t/1/r:parents", json!({ "author": "ana" })).status(status("write"));
    }
}

#[test]
fn a_packed_layouts_links_share_compact_keys_even_with_two_uuids() {
    let (app, redis, project) = start(crate::support::PACKED);
    let uuid = "0b7e3c1a-52d4-4f0e-9a61-c3d2e1f00a9b";
    (0..1_000).for_each(|id| link(&app, id, json!({ "author": uuid, "community": uuid })));
    let keys = redis.keys("tb:t/r:*:p");
    assert!((100..=512).contains(&keys.len()), "{}", keys.len());
    assert!(keys.iter().all(|key| redis.get::<String>(&["OBJECT", "ENCODING", key]) == "listpack"));
    assert!(project.run(&["usage"]).ok().contains("parents"));
}

#[test]
fn forgetting_a_child_takes_back_its_sums_and_a_parent_goes_only_after_it() {
    let (app, _redis, project) = start("");
    link(&app, 1, json!({ "author": "ana" }));
    add(&app, 1, "up", 3, 0);
    app.post("/u/ana/k/karma:incr").ok();
    project.run(&["forget", "u/k", "--delete-data"]).fails_with(&["is a parent of t/r"]);
    project.run(&["forget", "t/r", "--delete-data"]).ok();
    assert_eq!(total_and_days(&app, "u/ana/k", "karma"), [1, 0, 0, 1]);
    project.run(&["forget", "u/k", "--delete-data"]).ok();
}

#[test]
fn a_change_of_one_parent_never_swings_the_other_and_a_command_tells_of_a_saturation() {
    let redis = Redis::start();
    let parents = "parents.author = { layout = \"p/small\", adds = { n = \"n\" } }\n\
        parents.group = { layout = \"p/wide\", adds = { n = \"n\" } }";
    let project = Project::new(&redis.url()).layouts(&[
        child(1, "", r#"{ name = "n", type = "u32", overflow = "sat" }"#, parents),
        layout("p/small", 1, "", &["n u8 sat"]),
        layout("p/wide", 1, "", &["n u48 sat"]),
    ]);
    let import = |count: u32, line: &dyn Fn(u32) -> serde_json::Value| {
        project.write("rows", (0..count).map(|id| format!("{}\n", line(id))).collect::<String>());
        project.run(&["import", "t/r", "rows"])
    };
    import(3_000, &|id| json!({ "id": id, "values": { "n": 200 }, "parents": { "author": id, "group": "x" } })).ok();
    import(3_000, &|id| json!({ "id": id, "parents": { "group": "y" } })).ok();
    assert_eq!(project.run(&["export", "p/small"]).ok().matches(r#""n":200"#).count(), 3_000);
    assert_eq!(project.run(&["export", "p/wide", "--format", "csv"]).ok(), "id,n\nx,0\ny,600000\n");

    import(1, &|id| json!({ "id": id, "values": { "n": 256 } }))
        .fails_with(&["saturated in `n` of p/small"]);
    assert!(project.serve().get("/capped").text.contains("p/small"));
}
