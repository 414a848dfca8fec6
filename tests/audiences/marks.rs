//! Setting, reading and clearing marks.

use serde_json::json;

use super::{ask, count, dump, list, mark, midnight, on, start};
use crate::support::{Project, Redis, in_parallel, token};

#[test]
fn a_mark_belongs_to_one_event_actor_and_day() {
    let (_redis, _project, app) = start();
    let yesterday = format!("/events/view/actors/ana?at={}", midnight(-1));
    for _ in 0..2 {
        assert_eq!(app.call("PUT", &yesterday).ok(), json!({ "marked": true }));
    }
    app.get(&yesterday).status(200).has(json!({ "marked": true }));
    let others = [
        "/events/view/actors/ana".to_owned(),
        yesterday.replace("view", "buy"),
        yesterday.replace("ana", "Ana"),
    ];
    for other in others {
        app.get(&other).status(200).has(json!({ "marked": false }));
    }
    assert_eq!(count(&app, on("view", -1, -1)), 1);

    let at = json!({ "at": midnight(-1) });
    assert_eq!(app.send("DELETE", "/events/view/actors/ana", at).ok(), json!({ "marked": false }));
    app.get(&yesterday).status(200).has(json!({ "marked": false }));
    assert_eq!(list(&app, json!({ "not": on("view", -1, -1) })), ["ana"]);
}

#[test]
fn reads_and_unmarks_write_nothing() {
    let (redis, _project, app) = start();
    mark(&app, "view", 0, ["ana"]);
    mark(&app, "buy", 0, 0..400);
    let before = dump(&redis);
    for path in ["view/actors/stranger", "other/actors/ana", "view/actors/399"] {
        for method in ["GET", "DELETE"] {
            app.call(method, &format!("/events/{path}"))
                .status(200)
                .has(json!({ "marked": false }));
        }
    }
    assert_eq!(list(&app, json!({ "not": on("other", -5, 0) })).len(), 401);
    ask(&app, "retention", json!({ "cohort": "view", "returned": "other", "days": 3 })).ok();
    assert_eq!(dump(&redis), before);
}

#[test]
fn any_id_comes_back_as_it_was_sent() {
    let (_redis, _project, app) = start();
    let longest = "é".repeat(100);
    let mut actors = ["007", "7", "1e3", "{0}", "a:b*", " ", "\"]]--", "=1+1", "😀", &longest];
    mark(&app, "view", 0, actors);
    app.send("POST", "/events:batchMark", json!({ "marks": [{ "event": "view", "actor": 7 }] }))
        .ok();
    actors.sort_unstable();
    assert_eq!(list(&app, json!({ "event": "view" })), actors);
    app.get("/events/view/actors/%7B0%7D").status(200).has(json!({ "marked": true }));
}

#[test]
fn instances_that_race_give_an_actor_one_offset() {
    let (_redis, project, first) = start();
    let apps = [first, project.serve()];
    in_parallel(16, 600, |turn| {
        let (event, actor) = (["view", "cart", "buy"][turn % 3], turn / 3);
        apps[turn % 2].call("PUT", &format!("/events/{event}/actors/{actor}")).ok()
    });
    let events = json!([{ "event": "view" }, { "event": "cart" }, { "event": "buy" }]);
    assert_eq!(count(&apps[0], json!({ "and": events })), 200);
    assert_eq!(count(&apps[1], json!({ "not": { "event": "other" } })), 200);
}

#[test]
fn marks_need_the_write_scope_and_questions_the_read_scope() {
    let redis = Redis::start();
    let config = token("reader", "r", &["read"], "") + &token("writer", "w", &["write"], "");
    let project = Project::new(&redis.url()).config(&config);
    let app = project.serve();
    let of = json!({ "of": { "event": "view" } });
    let retention = json!({ "cohort": "view", "returned": "view", "days": 1 });
    for (secret, other, method, path, body) in [
        ("w", "r", "PUT", "/events/view/actors/ana", json!({})),
        ("w", "r", "DELETE", "/events/view/actors/ana", json!({})),
        ("w", "r", "POST", "/events:batchMark", json!({ "marks": [] })),
        ("r", "w", "GET", "/events/view/actors/ana", json!({})),
        ("r", "w", "POST", "/audiences:count", of.clone()),
        ("r", "w", "POST", "/audiences:list", of),
        ("r", "w", "POST", "/audiences:funnel", json!({ "steps": [{ "event": "view" }] })),
        ("r", "w", "POST", "/audiences:retention", retention),
    ] {
        app.send(method, path, &body).problem(401, "unauthenticated");
        app.with("x-tallybit-token", other).send(method, path, &body).problem(403, "forbidden");
        app.with("x-tallybit-token", secret).send(method, path, &body).ok();
    }
}
