//! `pages/traffic`.

use serde_json::json;

use crate::support::{Project, Redis, layout};

#[test]
fn it_is_served_packed() {
    let redis = Redis::start();
    let app = Project::new(&redis.url()).serve();
    app.post("/pages/home/traffic/views:incr").status(200).has(json!({ "value": 1 }));
    assert_eq!(redis.keys("tb:pages/traffic:*:t*"), ["tb:pages/traffic:{#g479}:t1"]);
    let summary = &app.get("/layouts").ok()["layouts"][1];
    assert_eq!(summary["storage"], "packed");
    assert_eq!(summary["expected_records"], 1_000_000);
}

#[test]
fn it_yields_to_a_registered_layout_of_its_name_but_a_file_does_not() {
    let redis = Redis::start();
    let own = layout("pages/traffic", 1, "", &["hits u8 sat"]);
    Project::new(&redis.url()).layouts(&[own]).serve().post("/pages/1/traffic/hits:incr").ok();

    let built_in = Project::new(&redis.url());
    built_in.run(&["migrate"]).ok();
    built_in.serve().get("/pages/1/traffic").status(200).has(json!({ "values": { "hits": 1 } }));

    built_in.run(&["init", "."]).ok();
    built_in.run(&["migrate", "--migrations", "migrations"]).fails_with(&["differs"]);
}
