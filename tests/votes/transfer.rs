//! Votes and parents in export and import.

use serde_json::json;

use super::{add, assert_top, link, project, start, total_and_days};
use crate::support::{PLACEMENTS, Project, Redis, day};

#[test]
fn an_export_restores_votes_parents_and_their_sums_on_a_new_redis_with_no_instance() {
    for (from, to) in PLACEMENTS.into_iter().zip(PLACEMENTS.into_iter().cycle().skip(1)) {
        let (app, _redis, source) = start(from);
        link(&app, 1, json!({ "author": "007", "community": "rust" }));
        link(&app, 2, json!({ "author": "bo" }));
        add(&app, 1, "up", 9, -1);
        app.call("PUT", "/t/1/r/down/actors/cy").ok();
        let export = source.run(&["export", "t/r"]).ok();
        assert!(
            export.contains(r#""score":8"#)
                && export.ends_with("{\"id\":\"2\",\"parents\":{\"author\":\"bo\"}}\n"),
            "{export}"
        );

        for mode in ["set", "add", "replace"] {
            let redis = Redis::start();
            let target = project(&redis.url(), to);
            target.write("all.ndjson", &export);
            for _ in 0..2 {
                target.run(&["import", "t/r", "all.ndjson", "--mode", mode]).ok();
            }
            assert_eq!(target.run(&["export", "t/r"]).ok(), export, "{mode}");
            assert!(
                target.run(&["export", "u/k"]).ok().contains(r#""id":"007","values":{"karma":8"#),
                "{mode}"
            );
            let restored = target.serve();
            assert_eq!(total_and_days(&restored, "u/007/k", "karma"), [8, 0, 9, -1], "{mode}");
            assert_top(&restored, "parent=community:rust", "1=8");
        }
    }
}

#[test]
fn an_import_passes_over_sums_moves_the_parents_and_leaves_one_vote() {
    let (app, _redis, project) = start("");
    link(&app, 1, json!({ "author": "ana", "community": "rust" }));
    app.call("PUT", "/t/1/r/down/actors/cy").ok();
    assert!(
        project
            .run(&["export", "t/r", "--format", "csv"])
            .ok()
            .starts_with("id,up,down,score,poll.0")
    );
    let import = |text: String, mode| {
        project.write("rows", text);
        project.run(&["import", "t/r", "rows", "--mode", mode])
    };
    import("id,Score,up\n1,999,6\n".into(), "set").ok();
    super::assert_karma(&app, "ana", [5, 0, 0, -1]);
    import(json!({ "id": 1, "values": { "up": 7, "down": 0, "score": 1 }, "actors": { "up": ["cy"] } }).to_string(), "set").ok();
    app.get("/t/1/r/down/actors/cy").status(200).has(json!({ "acted": false }));

    let line = json!({ "id": 1, "values": { "up": 2 }, "days": { day(-2): { "up": 2 } }, "parents": { "author": "bo" } });
    import(line.to_string(), "replace").ok();
    super::assert_karma(&app, "bo", [2, 2, 0, 0]);
    super::assert_karma(&app, "ana", [0; 4]);
    assert_eq!(total_and_days(&app, "c/rust/t", "score"), [0; 4]);
    import(r#"{"id":1,"parents":{"author":null}}"#.into(), "set").ok();
    super::assert_karma(&app, "bo", [0; 4]);

    for (text, cause) in [
        (r#"{"id":1,"actors":{"up":["x"],"down":["x"]}}"#, "which are one choice"),
        (r#"{"id":1,"actors":{"score":["x"]}}"#, "is a sum"),
        (r#"{"id":1,"parents":{"editor":"x"}}"#, "no parent \"editor\""),
        (
            "{\"id\":1,\"parents\":{\"author\":\"x\"}}\n{\"id\":1,\"parents\":{\"author\":\"y\"}}",
            "not the same as on line 1",
        ),
    ] {
        import(text.into(), "set").fails_with(&["nothing was imported", cause]);
    }
}

#[test]
fn a_parents_export_is_restored_only_after_its_children() {
    let (app, _redis, source) = start("");
    link(&app, 1, json!({ "author": "ana" }));
    add(&app, 1, "up", 9, -1);
    app.post("/u/ana/k/karma:incr?by=100").ok();
    super::assert_karma(&app, "ana", [109, 0, 9, 100]);
    let [posts, karma] = ["t/r", "u/k"].map(|layout| source.run(&["export", layout]).ok());

    let redis = Redis::start();
    let childless = Project::new(&redis.url()).layouts(&super::files("")[1..]);
    childless.write("karma", &karma);
    childless.run(&["import", "u/k", "karma"]).fails_with(&["sums of 1 children, and has 0"]);
    let target = project(&redis.url(), "");
    target.write("posts", posts);
    target.write("karma", &karma);
    for mode in ["set", "replace"] {
        let refused = target.run(&["import", "u/k", "karma", "--mode", mode]);
        refused.fails_with(&["nothing was imported", "sums of 1 children, and has 0"]);
        target.write("sheet", "id,karma\nana,109\n");
        target.run(&["import", "u/k", "sheet"]).fails_with(&["Import t/r first"]);
        target.run(&["migrate"]).ok();
    }
    target.write("other", r#"{"id":9,"parents":{"author":"zed"}}"#);
    target.run(&["import", "t/r", "other"]).ok();
    target.run(&["import", "u/k", "karma"]).fails_with(&["Import the children first"]);
    target.write("other", r#"{"id":9,"parents":{"author":null}}"#);
    target.run(&["import", "t/r", "other"]).ok();
    target.run(&["import", "t/r", "posts"]).ok();
    target.run(&["import", "u/k", "karma"]).ok();
    assert_eq!(target.run(&["export", "u/k"]).ok(), karma);
    target.run(&["import", "u/k", "karma", "--mode", "add"]).fails_with(&["would count twice"]);
    assert!(target.run(&["inspect", "u/k", "ana"]).ok().contains("children: 1"));
}
