use serde_json::json;

use super::{built_in, with_layout};
use crate::support::{Project, eventually, layout, run, tallybit, until};

#[test]
fn the_checked_in_document_is_the_one_that_the_code_makes() {
    let printed = run(tallybit().arg("openapi")).ok();
    assert!(
        printed == include_str!("../../openapi/openapi.json"),
        "run: cargo run -- openapi > openapi/openapi.json"
    );
    let (app, _redis) = built_in();
    assert_eq!(app.get("/openapi.json").ok(), printed.parse::<serde_json::Value>().unwrap());
}

#[test]
fn the_document_has_each_layouts_own_paths_and_no_loose_reference() {
    let (app, _redis) = with_layout("", &["a u8 sat", "h u8 sat len = 2"]);
    let reply = app.get("/openapi.json");
    let paths = &reply.json["paths"];
    assert_eq!(
        paths["/t/{id}/r/{field}:incr"]["post"]["parameters"][1]["schema"]["enum"],
        json!(["a", "h.0", "h.1"])
    );
    assert!(paths.get("/t/{id}/r:history").is_none() && !reply.text.contains("FIELD"));
    for rest in reply.text.split("\"$ref\":\"#").skip(1) {
        let pointer = rest.split('"').next().unwrap();
        assert!(reply.json.pointer(pointer).is_some(), "{pointer}");
    }
}

#[test]
fn the_docs_page_needs_nothing_from_outside() {
    let (app, _redis) = built_in();
    let page = app.get("/docs").text;
    assert!(page.contains("swagger-ui-bundle.js") && !page.contains("http"), "{page}");
    assert_eq!(app.get("/docs/swagger-ui-bundle.js").status, 200);
    assert!(app.get("/docs/swagger-initializer.js").text.contains("\"validatorUrl\": \"none\""));
}

#[test]
fn layouts_are_described() {
    let (app, _redis) = built_in();
    let layouts = &app.get("/layouts").ok()["layouts"];
    assert_eq!(layouts[2]["daily"], json!({ "zone": "UTC", "keep_days": 30 }));
    let tips = json!({ "name": "tips", "type": "u32", "overflow": "fail", "min": 0, "max": u32::MAX, "len": null, "alert": true, "ranked": false });
    assert_eq!(layouts[2]["fields"][7], tips);
    assert_eq!(layouts[3]["flags"].as_array().unwrap().len(), 32);
    assert_eq!(
        app.metric("tallybit_field_info", &[("layout", "games/heroes"), ("alert", "false")]),
        Some(3.)
    );
}

#[test]
fn capped_records_are_listed_on_every_instance_but_a_stop_at_zero_is_not() {
    let (app, redis) = with_layout("", &["u u8 sat", "i i8 fail len = 2", "w u8 wrap"]);
    for path in [
        "zero/r/u:decr",
        "round/r/w:decr",
        "full/r/u:incr?by=255",
        "top/r/u:incr?by=256",
        "deep/r/i.1:decr?by=129",
    ] {
        app.post(&format!("/t/{path}"));
    }
    let other = Project::new(&redis.url()).serve();
    let listed = |query: &str| {
        let capped =
            other.get(&format!("/capped?{query}")).ok()["capped"].as_array().unwrap().clone();
        let mut rows: Vec<_> = capped
            .iter()
            .map(|row| json!([row["id"], row["field"], row["index"], row["bound"]]).to_string())
            .collect();
        rows.sort();
        rows
    };
    let all = eventually("both are listed", || {
        Some(listed("layout=&field=")).filter(|rows| rows.len() >= 2)
    });
    assert_eq!(all, [r#"["deep","i",1,"min"]"#, r#"["top","u",null,"max"]"#]);
    assert_eq!(listed("layout=t/r&field=u"), all[1..]);
    other.get("/capped?field=nope").problem(400, "unknown_field");
}

#[test]
fn requests_are_counted_by_route_and_no_label_holds_an_id_or_an_index() {
    let (app, _redis) = built_in();
    app.post("/games/somebody/heroes/hp.3:incr?by=99999").ok();
    app.get("/somebody").problem(404, "not_found");
    let requests = |route, status| {
        app.metric("tallybit_http_requests_total", &[("route", route), ("status", status)])
    };
    assert_eq!([requests("field_incr", "200"), requests("unmatched", "404")], [Some(1.); 2]);
    assert_eq!(app.metric("tallybit_redis_batch_size_count", &[]), Some(1.));
    let metrics = app.get("/metrics").text;
    assert!(!metrics.contains("somebody") && !metrics.contains("hp.3"));
    assert!(app.log().lines().all(|line| {
        line.parse::<serde_json::Value>().is_ok_and(|entry| entry["level"].is_string())
    }));
}

#[test]
fn the_served_document_follows_the_registry() {
    let (app, redis) = built_in();
    let describes_new_layout = || app.get("/openapi.json").text.contains("/new/{id}/one");
    assert!(!describes_new_layout());
    let file = layout("new/one", 1, "", &["n u8 sat"]);
    Project::new(&redis.url()).layouts(&[file]).run(&["migrate"]).ok();
    until("the document has the new layout", describes_new_layout);
}
