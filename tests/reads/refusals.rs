//! Bad input is refused by its cause. Redis is down, so none of it can have been asked.

use serde_json::{Value, json};

use super::{DAILY, RANKED, adding, days, start, update};
use crate::support::{Project, Redis, Service, day, layout, token};

fn without_redis() -> Service {
    let redis = Redis::start();
    let fields = [RANKED, "m u8 sat", "w u8 wrap ranked = true", "h u8 sat len = 40"];
    let files = [
        layout("t/r", 1, DAILY, &fields),
        layout("t/plain", 1, "ids = \"dense\"", &fields),
        layout("t/days", 1, &format!("{DAILY}\ntotal = false"), &fields),
    ];
    Project::new(&redis.url()).layouts(&files).serve()
}

#[test]
fn a_top_list() {
    let app = without_redis();
    for (query, cause) in [
        ("".to_owned(), "missing parameter `field`"),
        ("field=m".to_owned(), "`m` is not ranked"),
        ("field=n&limit=0".to_owned(), "`limit` is 1 to 100, not 0"),
        ("field=n&limit=101".to_owned(), "`limit` is 1 to 100, not 101"),
        ("field=n&from=yesterday".to_owned(), "is not a day"),
        (format!("field=n&{}", days(0, -1)), "is after `to`"),
        (format!("field=n&{}", days(-31, 0)), "at most 31 days"),
        (format!("field=w&{}", days(0, 0)), "`w` wraps, and so has no days"),
    ] {
        app.get(&format!("/t/r:top?{query}")).problem(400, "invalid_request").naming(cause);
    }
    app.get("/t/r:top?field=x").problem(400, "unknown_field");
    app.get(&format!("/t/plain:top?field=n&{}", days(0, 0)))
        .problem(400, "invalid_request")
        .naming("has no `daily`");
}

#[test]
fn a_history_of_many() {
    let app = without_redis();
    let ids = |count| Value::from_iter(0..count);
    for (body, cause) in [
        (json!({ "ids": ids(1_001) }), "`ids` has 1001 items"),
        (json!({ "ids": ids(1_000), "from": day(-100) }), "1000 ids over 101 days make 101000"),
        (json!({ "ids": ids(1_000), "from": day(-99) }), "ask for fewer `ids` or `fields`"),
        (json!({ "ids": [1], "from": day(-1_000) }), "at most 1000 days"),
        (json!({ "ids": [1], "from": day(0), "to": day(-1) }), "is after `to`"),
        (json!({ "ids": [1], "by": "year" }), "unknown variant `year`"),
        (json!({ "ids": [1], "fields": [] }), "`fields` is empty"),
        (json!({ "ids": [1], "fields": ["w"] }), "`w` wraps"),
    ] {
        app.send("POST", "/t/r:batchHistory", body).problem(400, "invalid_request").naming(cause);
    }
    let unknown = json!({ "ids": [1], "fields": ["x"] });
    app.send("POST", "/t/r:batchHistory", &unknown).problem(400, "unknown_field");
    app.send("POST", "/t/plain:batchHistory", &unknown).problem(404, "not_found");
}

#[test]
fn a_listing() {
    let app = without_redis();
    for (path, cause) in [
        ("/t/r:list?limit=0", "`limit` is 1 to 1000"),
        ("/t/r:list?limit=1001", "`limit` is 1 to 1000"),
        ("/t/r:list?cursor=", "`cursor` is not one"),
        ("/t/r:list?cursor=0", "`cursor` is not one"),
        ("/t/1/r/n/actors?cursor=%00", "`cursor` is not one"),
        ("/t/1/days/n/actors", "`total = false`"),
        ("/t/007/plain/n/actors", "dense ids"),
    ] {
        app.get(path).problem(400, "invalid_request").naming(cause);
    }
    app.get("/t/1/r/x/actors").problem(404, "unknown_field");
}

#[test]
fn a_cursor_of_another_listing() {
    let redis = Redis::with(&["--hash-max-listpack-entries", "4"]);
    let files = ["t/r", "t/other"].map(|name| layout(name, 1, DAILY, &["n u8 sat", "m u8 sat"]));
    let app = Project::new(&redis.url()).layouts(&files).serve();
    update(&app, (0..100).map(|id| adding(id, 1, 0)));
    for actor in 0..200 {
        app.call("PUT", &format!("/t/1/r/n/actors/{actor}")).ok();
    }

    let paths =
        ["/t/r:list", "/t/1/r/n/actors", "/t/other:list", "/t/1/r/m/actors", "/t/2/r/n/actors"];
    for given_by in &paths[..2] {
        let page = app.get(&format!("{given_by}?limit=1")).ok();
        let cursor = page["cursor"].as_str().unwrap();
        for path in paths {
            let status = app.get(&format!("{path}?cursor={cursor}")).status;
            assert_eq!(status, if path == *given_by { 200 } else { 400 }, "{path}");
        }
        let cut_short = &cursor[..cursor.len() - 1];
        app.get(&format!("{given_by}?cursor={cut_short}")).problem(400, "invalid_request");
    }
}

#[test]
fn a_top_list_of_a_day_that_is_not_kept() {
    let (app, _redis, _project) = start("", &[RANKED]);
    let reply = app.get(&format!("/t/r:top?field=n&{}", days(-100, -90)));
    reply.problem(422, "outside_retention").naming(&day(-100));
}

#[test]
fn a_token_without_the_read_scope_or_the_layout() {
    let redis = Redis::start();
    let tokens = [
        token("writer", "w", &["write"], ""),
        token("other", "o", &["read"], "layouts = [\"posts/stats\"]"),
        token("reader", "r", &["read"], ""),
    ];
    let project = Project::new(&redis.url()).config(&tokens.concat());
    let app = project.serve();
    for (secret, status) in [("w", 403), ("o", 403), ("r", 200)] {
        let client = app.with("x-tallybit-token", secret);
        for path in ["traffic:top?field=views", "traffic:list", "1/traffic/views/actors"] {
            assert_eq!(client.get(&format!("/pages/{path}")).status, status, "{path}");
        }
        let reply = client.send("POST", "/pages/traffic:batchHistory", json!({ "ids": [1] }));
        assert_eq!(reply.status, status);
    }
}
