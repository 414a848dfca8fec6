//! `--mode replace`.

use serde_json::json;

use super::{DAILY, NAME, export, import, lines, project, start};
use crate::support::{Cluster, PLACEMENTS, Project, Redis, day};

const REPLACE: &[&str] = &["--mode", "replace"];

#[test]
fn an_export_puts_its_records_back_as_they_were_and_leaves_the_others() {
    let cluster = Cluster::start();
    for (placement, namespace) in PLACEMENTS.into_iter().zip(["x", "y", "z"]) {
        let options = format!("{DAILY}\n{placement}");
        let project = project(&cluster.url(), &options, &["a u8 sat ranked = true", "b u8 sat"])
            .flags(&["--namespace", namespace]);
        let app = project.serve();
        let on_day = |offset| json!({ "by": 3, "at": format!("{}T00:00:00Z", day(offset)) });
        app.call("PUT", "/t/1/r/a/actors/ann").ok();
        app.send("POST", "/t/1/r/a:incr", on_day(-1)).ok();
        let saved = export(&project, &[]);

        app.call("DELETE", "/t/1/r/a/actors/ann").ok();
        for path in ["/t/1/r/a/actors/bo", "/t/1/r/b/actors/bo", "/t/2/r/a/actors/bo"] {
            app.call("PUT", path).ok();
        }
        app.send("POST", "/t/1/r/a:incr", on_day(-2)).ok();
        let other = lines(&export(&project, &[])).remove(1);

        import(&project, &saved, REPLACE).ok();
        assert_eq!(lines(&export(&project, &[])), [lines(&saved).remove(0), other], "{placement}");
        let top = app.get("/t/r:top?field=a").ok();
        assert_eq!(top["records"][0], json!({ "id": "1", "value": 4 }));
        app.call("PUT", "/t/1/r/a/actors/bo")
            .status(200)
            .has(json!({ "changed": true, "value": 5 }));
    }
}

#[test]
fn what_the_file_lacks_is_removed_unless_the_record_is_not_imported() {
    for placement in PLACEMENTS {
        let (_redis, project) = start(&format!("{DAILY}\n{placement}"));
        let app = project.serve();
        app.call("PUT", "/t/1/r/c/actors/ann").ok();
        let before = export(&project, &[]);
        import(&project, "id,a\n1,9\n", &["--mode", "replace", "--dry-run"]).ok();
        import(&project, "id,a\n1,9\n2,x\n", REPLACE).fails_with(&["nothing was imported"]);
        let too_old = format!("id,day,a\n1,{},9\n", day(-50));
        assert!(import(&project, too_old, REPLACE).ok().contains("imported 0 records"));
        assert_eq!(export(&project, &[]), before);

        import(&project, "id,a\n1,9\n", REPLACE).ok();
        let only_a_total = json!({ "id": "1", "values": { "a": 9, "b": 0, "c": 0 } });
        assert_eq!(lines(&export(&project, &[])), [only_a_total]);

        import(&project, format!("id,day,b\n1,{},2\n", day(0)), REPLACE).ok();
        let only_a_day = json!({ "id": "1", "days": { day(0): { "a": 0, "b": 2, "c": 0 } } });
        assert_eq!(lines(&export(&project, &[])), [only_a_day]);
    }
}

#[test]
fn a_record_that_takes_many_steps_is_cleared_only_once() {
    let (_redis, project) = start("");
    let actors: Vec<_> = (0..20_000).map(|actor| actor.to_string()).collect();
    let record = json!({ "id": "1", "values": { "c": 20_000 }, "actors": { "c": actors } });
    import(&project, r#"{"id":"1","actors":{"c":["late"]}}"#, &[]).ok();
    import(&project, record.to_string(), REPLACE).ok();

    let exported = lines(&export(&project, &[]));
    let count = |line: &serde_json::Value| line["actors"]["c"].as_array().map_or(0, Vec::len);
    assert_eq!(exported.iter().map(count).sum::<usize>(), 20_000);
    assert_eq!(exported[0]["values"]["c"], 20_000);
}

#[test]
fn a_mask_holds_only_the_flags_of_its_row() {
    let redis = Redis::start();
    let file = format!("layout = {NAME:?}\nversion = 1\nflags = [\"read\", \"write\"]");
    let project = Project::new(&redis.url()).layouts(&[file]);
    import(&project, "id,write\nann,1\n", &[]).ok();
    import(&project, "id,read\nann,1\n", REPLACE).ok();
    assert_eq!(lines(&export(&project, &[])), [json!({ "id": "ann", "flags": ["read"] })]);
}
