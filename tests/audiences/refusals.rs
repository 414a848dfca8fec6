//! Bad input, each kind refused by its cause.

use serde_json::{Value, json};

use super::{ask, count, mark, midnight, on, start};
use crate::support::{Project, Service, day, free_port};

/// A refusal from this service has cost Redis nothing.
fn without_redis() -> Service {
    Project::new(&format!("redis://127.0.0.1:{}", free_port())).spawn(&["--timeout-ms", "20000"])
}

fn nested(levels: usize) -> String {
    format!(r#"{}{{"event":"view"}}{}"#, r#"{"not":"#.repeat(levels - 1), "}".repeat(levels - 1))
}

fn wide(operands: usize) -> Value {
    json!({ "or": Value::from_iter((0..operands).map(|n| json!({ "event": format!("e{n}") }))) })
}

#[test]
fn a_malformed_expression_is_refused_by_cause() {
    let app = without_redis();
    let backwards = on("view", 0, -1).to_string();
    let many_days = json!({ "and": vec![on("view", -89, 0); 56] }).to_string();
    for (expression, cause) in [
        (&*nested(17), "too deep"),
        (&nested(50_000), "too deep"),
        (&wide(5_001).to_string(), "too wide"),
        (&many_days, "5000 event-days"),
        ("{}", "empty"),
        (r#"{"or": [{"and": []}]}"#, "`of.or[0].and`: the list is empty"),
        (r#"{"nand": []}"#, "unknown member `nand`"),
        (r#"{"event": "a", "form": "2030-01-01"}"#, "unknown member `form`"),
        (r#"{"event": "a", "event": "b"}"#, "duplicate member `event`"),
        (r#"{"event": "a", "not": {"event": "b"}}"#, "found `event`, `not`"),
        (r#"{"or": [{"event": "a"}], "to": "2030-01-01"}"#, "found `or`, `to`"),
        (r#"{"from": "2030-01-01"}"#, "found `from`"),
        (r#"{"not": [{"event": "a"}]}"#, "expected an expression"),
        (r#"{"and": {"event": "a"}}"#, "expected a list of expressions"),
        (r#"{"event": "a:*"}"#, "does not match"),
        (r#"{"event": "a", "from": "2030-02-30"}"#, "is not a day"),
        (&backwards, "is after `to`"),
    ] {
        let reply = app.send("POST", "/audiences:count", format!(r#"{{"of": {expression}}}"#));
        reply.problem(400, "invalid_request").naming(cause);
    }
}

#[test]
fn each_question_checks_its_own_members() {
    let app = without_redis();
    let view = json!({ "event": "view" });
    for (question, body, cause) in [
        ("count", json!({}), "missing member `of`"),
        ("funnel", json!({ "steps": [] }), "empty"),
        ("funnel", json!({ "steps": vec![on("view", -89, 0); 56] }), "event-days"),
        ("list", json!({ "of": view, "cursor": "" }), "`cursor` is not"),
        ("list", json!({ "of": view, "cursor": format!("{}.16.0", day(0)) }), "`cursor` is not"),
        ("retention", json!({ "cohort": "a", "returned": "b", "days": 0 }), "`days` is 1 to 1000"),
        ("retention", json!({ "cohort": "a", "returned": "b", "days": 1001 }), "`days`"),
    ] {
        ask(&app, question, body).problem(400, "invalid_request").naming(cause);
    }
}

#[test]
fn a_day_outside_retention_is_refused() {
    let (_redis, _project, app) = start();
    for (offset, cause) in [(-90, "no longer kept"), (-9_000, "no longer kept"), (2, "not begun")] {
        let (from, to) = (offset.min(0), offset.max(0));
        let retention =
            json!({ "cohort": "a", "returned": "b", "from": day(from), "to": day(to), "days": 1 });
        for (question, body) in [
            ("count", json!({ "of": { "not": on("view", from, to) } })),
            ("list", json!({ "of": { "event": "view", "from": day(offset) } })),
            ("retention", retention),
        ] {
            ask(&app, question, body).problem(422, "outside_retention").naming(cause);
        }
        for method in ["PUT", "GET", "DELETE"] {
            let path = format!("/events/view/actors/ana?at={}", midnight(offset));
            app.call(method, &path).problem(422, "outside_retention");
        }
    }
}

#[test]
fn one_bad_mark_refuses_its_whole_batch() {
    let (redis, _project, app) = start();
    let good = json!({ "event": "view", "actor": "ana" });
    let send = |marks: Value| app.send("POST", "/events:batchMark", json!({ "marks": marks }));
    let late = json!({ "event": "view", "actor": "ben", "at": midnight(-90) });
    send(json!([good, late])).problem(422, "outside_retention").naming("marks[1]");
    for (marks, cause) in [
        (json!([good, { "event": "View", "actor": "ben" }]), "marks[1].event"),
        (json!([good, { "event": "view", "actor": "" }]), "marks[1].actor"),
        (json!([good, ["view", "ben", null]]), "marks[1]"),
        (json!(vec![&good; 1_001]), "1001 items"),
    ] {
        send(marks).problem(400, "invalid_request").naming(cause);
    }
    let path = format!("/events/view/actors/ana?at={}", midnight(0));
    app.send("PUT", &path, json!({ "at": midnight(-1) })).problem(400, "invalid_request");
    assert_eq!(redis.keys("tb:aud:*"), [""; 0]);
}

#[test]
fn a_question_right_at_each_limit_is_answered() {
    let (_redis, _project, app) = start();
    mark(&app, "view", -89, ["ana"]);
    mark(&app, "e4999", 0, ["ana"]);
    assert_eq!(count(&app, on("view", -89, 0)), 1);
    assert_eq!(count(&app, serde_json::from_str(&nested(16)).unwrap()), 1);
    let widest = ask(&app, "count", json!({ "of": wide(5_000) })).ok();
    let unseen = widest["unseen"].as_array().unwrap();
    assert_eq!((&widest["count"], unseen.len()), (&json!(1), 4_999));
    assert!(!unseen.contains(&json!("e4999")));
}

#[test]
fn a_bad_audiences_section_is_refused_with_its_line() {
    for (line, cause) in [
        ("keep_days = 0", "1 to 1000"),
        ("keep_days = 1001", "1 to 1000"),
        ("zone = \"Paris\"", "IANA"),
        ("keep = 3", "unknown key `keep`"),
    ] {
        let project = Project::without_redis().config(&format!("[audiences]\n{line}\n"));
        project.run(&["check"]).fails_with(&["tallybit.toml:2", cause]);
    }
}
