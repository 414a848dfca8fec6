//! `--mode replace`.

use serde_json::json;

use super::{DAILY, NAME, adopt, export, import, lines, project, start};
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

        assert!(import(&project, &saved, REPLACE).ok().contains("removed 1 day, 1 actor and 0"));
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
        let (redis, project) = start(&format!("{DAILY}\n{placement}"));
        let app = project.serve();
        app.call("PUT", "/t/1/r/c/actors/ann").ok();
        let before = export(&project, &[]);
        let total = r#"{"id":1,"values":{"a":9}}"#;
        let on_day = |offset| json!({ "id": 1, "days": { day(offset): { "b": 2 } } }).to_string();
        let dry_run = import(&project, total, &["--mode", "replace", "--dry-run"]).ok();
        assert!(dry_run.contains("would remove 1 day, 1 actor and 0 totals"), "{dry_run}");
        import(&project, "id,a\n1,9\n", REPLACE).fails_with(&["only NDJSON", "--mode set"]);
        adopt(&project, &redis.url(), "p:*", REPLACE).fails_with(&["only NDJSON"]);
        import(&project, format!("{total}\n{{"), REPLACE).fails_with(&["nothing was imported"]);
        let too_old = import(&project, on_day(-50), REPLACE).ok();
        assert!(
            too_old.contains("imported 0 records") && too_old.contains("removed 0 days, 0 actors")
        );
        assert_eq!(export(&project, &[]), before);

        assert!(import(&project, total, REPLACE).ok().contains("removed 1 day, 1 actor"));
        let only_a_total = json!({ "id": "1", "values": { "a": 9, "b": 0, "c": 0 } });
        assert_eq!(lines(&export(&project, &[])), [only_a_total]);

        assert!(import(&project, on_day(0), REPLACE).ok().contains("0 actors and 1 total "));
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
    import(&project, r#"{"id":"ann","flags":["read"]}"#, REPLACE).ok();
    assert_eq!(lines(&export(&project, &[])), [json!({ "id": "ann", "flags": ["read"] })]);
}
