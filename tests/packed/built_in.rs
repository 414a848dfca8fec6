//! `pages/traffic`.

use serde_json::json;

use crate::support::{Project, Redis};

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
