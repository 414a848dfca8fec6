//! Buckets while a layout changes.

use serde_json::json;

use super::{BUCKET, start, store, stored, todays_bucket, version};
use crate::support::{PACKED, Project, Redis, free_port, until};

#[test]
fn a_sweep_removes_the_values_of_a_dropped_field_even_where_a_write_came_first() {
    let (redis, project) = start(&["a u8 sat", "b u8 sat"]);
    let app = project.serve();
    for id in ["1", "147", "2"] {
        app.send("PATCH", &format!("/t/{id}/r"), json!({ "incr": { "a": 1, "b": 9 } })).ok();
    }
    project.write("migrations/2.toml", version(2, "dropped = [\"b\"]", &["a u8 sat"]));
    project.run(&["migrate", "--allow-drop"]).ok();
    assert_eq!(stored(&redis, BUCKET, "147"), "9101");
    assert_eq!(stored(&redis, &todays_bucket(), "147"), "9101");

    // As if the sweep had stopped between the header and the entries.
    store(&redis, BUCKET, "147", "920109");
    project.write("migrations/3.toml", version(3, "", &["a u8 sat", "b u8 sat"]));
    let app = project.serve();
    app.post("/t/1/r/b:incr").status(200).has(json!({ "value": 1 }));
    app.get("/t/147/r").status(200).has(json!({ "values": { "a": 1, "b": 0 } }));
    project.run(&["migrate"]).ok();
    assert_eq!(stored(&redis, BUCKET, "147"), "9101");
    assert_eq!(stored(&redis, BUCKET, "1"), "93010001");
}

#[test]
fn an_instance_that_cannot_learn_a_buckets_version_neither_reads_nor_writes_it() {
    let (redis, project) = start(&["a u8 sat"]);
    let old = project.serve();
    old.post("/t/1/r/a:incr?by=255").ok();

    // Another namespace yields the header of a version that this registry has never had.
    let files = [version(1, "", &["a u8 sat"]), version(2, "", &["a u16 sat"])];
    let newer = Project::new(&redis.url()).layouts(&files).flags(&["--namespace", "new"]);
    newer.serve().post("/t/147/r/a:incr?by=300").ok();
    redis.run(&["COPY", &BUCKET.replace("tb:", "new:"), BUCKET, "REPLACE"]);
    for id in ["1", "147"] {
        assert_eq!(old.get(&format!("/t/{id}/r")).status, 503);
        assert_eq!(old.post(&format!("/t/{id}/r/a:incr")).status, 503);
    }

    Project::new(&redis.url()).layouts(&files).run(&["migrate"]).ok();
    old.post("/t/147/r/a:incr").status(200).has(json!({ "value": 301 }));
}

#[test]
fn a_demoted_primary_answers_no_check_of_a_packed_mask() {
    let redis = Redis::start();
    let mask = format!("layout = \"t/m\"\nversion = 1\n{PACKED}\nflags = [\"read\"]");
    let app = Project::new(&redis.url()).layouts(&[mask]).serve_with(&[]);
    until("the flag is granted", || app.call("PUT", "/t/1/m/read").status == 200);
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    until("a full Redis answers", || app.get("/t/1/m:check?all=read").json["allowed"] == true);

    redis.run(&["REPLICAOF", "127.0.0.1", &free_port().to_string()]);
    assert_eq!(app.get("/t/1/m:check?all=read").status, 503);
}
