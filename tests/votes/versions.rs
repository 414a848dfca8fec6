//! A later version adds the options, and `migrate` brings what is stored into line.

use serde_json::json;

use super::{
    DAILY, FIELDS, PARENTS, add, assert_karma, assert_top, child, files, link, start, top,
    total_and_days,
};
use crate::support::{PLACEMENTS, Project, Redis, Service, day, layout, until};

fn wait_for_version(app: &Service, layout: &str, version: u32) {
    until("the instance knows the version", || {
        app.metric("tallybit_layout_version", &[("layout", layout)]) == Some(version.into())
    });
}

#[test]
fn a_plain_layout_gains_a_choice_a_ranked_sum_and_parents() {
    for placement in PLACEMENTS {
        let redis = Redis::start();
        day(0);
        let plain =
            layout("t/r", 1, &format!("{DAILY}\n{placement}"), &["down u32 sat", "up u32 sat"]);
        let project =
            Project::new(&redis.url()).layouts(&[&[plain], &files(placement)[1..]].concat());
        let app = project.serve();
        for (field, actor) in
            [("up", "ana"), ("down", "ana"), ("down", "bo"), ("up", "bo"), ("up", "cy")]
        {
            app.call("PUT", &format!("/t/1/r/{field}/actors/{actor}")).ok();
        }
        project.write("migrations/4.toml", child(2, placement, FIELDS, PARENTS));
        let planned = project.run(&["migrate", "--dry-run"]).ok();
        assert!(planned.contains("would keep only the last value of 2 votes"), "{planned}");

        let newer = project.serve();
        assert!(top(&newer, "").ends_with('?'));
        newer.get("/t/1/r/score").status(200).has(json!({ "value": 1 }));
        link(&newer, 2, json!({ "author": "ana" }));
        // The first instance has no file for the version, and must know it by now.
        add(&app, 2, "up", 7, 0);
        link(&app, 1, json!({ "author": "ana" }));
        assert!(project.run(&["migrate"]).ok().contains("kept only the last value of 2 votes"));

        let holders = |field| app.get(&format!("/t/1/r/{field}/actors")).ok()["actors"].take();
        assert_eq!((holders("down"), holders("up").as_array().unwrap().len()), (json!(["ana"]), 2));
        assert_eq!(total_and_days(&app, "t/1/r", "up"), [2, 0, 0, 3]);
        assert_top(&app, "", "2=7 1=1");
        assert_karma(&app, "ana", [8, 0, 0, 8]);
    }
}

#[test]
fn migrate_moves_the_parents_to_what_a_version_adds_once_and_back() {
    for placement in PLACEMENTS {
        let (app, redis, project) = start(placement);
        for id in 1..=3 {
            link(&app, id, json!({ "author": "ana", "community": "rust" }));
            add(&app, id, "up", 10, -1);
            add(&app, id, "down", id, 0);
        }
        assert_karma(&app, "ana", [24, 0, 30, -6]);

        let heavier = FIELDS.replace("down = -1", "down = -2");
        let parents = PARENTS.replace("views = \"views\" }", "views = \"down\" }\nranked = true");
        project.write("migrations/4.toml", child(2, placement, &heavier, &parents));
        drop(project.serve());
        wait_for_version(&app, "t/r", 2);
        assert!(top(&app, "parent=author:ana").ends_with('?'));
        add(&app, 1, "down", 1, 0);
        for count in [3, 0] {
            let printed = project.run(&["migrate"]).ok();
            assert!(
                printed.contains(&format!("brought the parents of {count} records into line")),
                "{printed}"
            );
            assert_karma(&app, "ana", [16, 0, 30, -14]);
            assert_eq!(total_and_days(&app, "u/ana/k", "views"), [7, 0, 0, 7]);
        }
        assert_top(&app, "parent=author:ana", "1=6 2=6 3=4");

        project.write("migrations/5.toml", child(3, placement, &heavier, ""));
        project.run(&["migrate"]).ok();
        assert_karma(&app, "ana", [0; 4]);
        assert_eq!(total_and_days(&app, "c/rust/t", "score"), [0; 4]);
        assert_eq!([redis.keys("tb:t/r:*:p"), redis.keys("tb:t/r:top:*{*")], [[""; 0]; 2]);
    }
}

#[test]
fn renames_on_both_sides_change_no_sum_and_a_sum_goes_without_a_drop() {
    let (app, _redis, project) = start("");
    link(&app, 1, json!({ "author": "ana" }));
    add(&app, 1, "up", 4, 0);
    let fields = FIELDS.replace("name = \"up\"", "name = \"yes\", renamed_from = \"up\"");
    project.write(
        "migrations/4.toml",
        child(2, "", &format!("{fields} {{ name = \"all\", sum = {{ yes = 1 }} }}"), PARENTS),
    );
    project.write(
        "migrations/5.toml",
        child(3, "", &fields.replace(", renamed_from = \"up\"", ""), PARENTS),
    );
    let renamed = ["views u40 sat", "points i64 sat renamed_from = \"karma\""];
    project.write("migrations/6.toml", layout("u/k", 2, DAILY, &renamed));
    drop(project.serve());
    wait_for_version(&app, "t/r", 3);
    add(&app, 1, "yes", 1, 0);
    until("the parent has both", || app.get("/u/ana/k").ok()["values"]["points"] == 5);
    assert!(!project.run(&["migrate"]).ok().contains("into line"));
}

#[test]
fn what_stored_links_rely_on_stays_until_migrate_has_moved_them() {
    let (app, _redis, project) = start("");
    link(&app, 1, json!({ "author": "ana", "community": "rust" }));
    add(&app, 1, "views", 10, 0);
    let refuse = |files: &[String], cause| {
        for (number, file) in files.iter().enumerate() {
            project.write(&format!("migrations/later{number}.toml"), file);
        }
        project.run(&["migrate", "--allow-drop"]).fails_with(&[cause, "version 1 says"]);
        for number in 0..files.len() {
            std::fs::remove_file(project.path().join(format!("migrations/later{number}.toml")))
                .unwrap();
        }
    };
    let again = [
        (2, "dropped = [\"score\"]", "other i48 sat"),
        (3, "dropped = [\"other\"]", "score i48 sat"),
    ];
    refuse(
        &again.map(|(version, dropped, field)| {
            layout("c/t", version, &format!("{DAILY}\n{dropped}"), &[field])
        }),
        "cannot be dropped",
    );

    project.write("migrations/4.toml", child(2, "", FIELDS, ""));
    drop(project.serve());
    let without_views =
        FIELDS.replace(r#"{ name = "views", type = "u32", overflow = "sat" },"#, "");
    let dropping = child(3, "dropped = [\"views\"]", &without_views, "");
    refuse(std::slice::from_ref(&dropping), "`views` is added");
    project.run(&["forget", "c/t", "--delete-data"]).fails_with(&["is a parent of t/r", "migrate"]);

    project.run(&["migrate"]).ok();
    assert_eq!(total_and_days(&app, "u/ana/k", "views"), [0; 4]);
    project.write("migrations/5.toml", dropping);
    project.run(&["migrate", "--allow-drop"]).ok();
    project.run(&["forget", "c/t", "--delete-data"]).ok();
    project.write(
        "migrations/6.toml",
        child(4, "", &without_views, "parents.author = { layout = \"c/t\" }"),
    );
    project.run(&["check"]).fails_with(&["cannot move from u/k"]);
}

#[test]
fn on_the_day_that_a_parent_gains_days_it_loses_nothing_that_it_never_had() {
    let redis = Redis::start();
    day(0);
    let mut files = files("");
    files[2] = layout("c/t", 1, "", &["score i48 sat"]);
    let project = Project::new(&redis.url()).layouts(&files);
    let app = project.serve();
    let community = |route: &str| app.get(&format!("/c/rust/t{route}")).ok();
    link(&app, 1, json!({ "community": "rust" }));
    add(&app, 1, "up", 10, 0);
    until("the parent has it", || community("/score")["value"] == 10);
    project.write("migrations/4.toml", layout("c/t", 2, DAILY, &["score i48 sat"]));
    project.run(&["migrate"]).ok();
    add(&app, 1, "up", 1, 0);
    until("the parent has that too", || community("/score")["value"] == 11);

    // An increment and a move that share an entry.
    redis.run(&["ACL", "SETUSER", "default", "-hscan"]);
    add(&app, 1, "up", 2, 0);
    link(&app, 1, json!({ "community": "zig" }));
    redis.run(&["ACL", "SETUSER", "default", "+hscan"]);
    super::wait_until_drained(std::slice::from_ref(&redis));
    let today =
        |id| app.get(&format!("/c/{id}/t:history")).ok()["days"][6]["values"]["score"].take();
    assert_eq!([community("/score")["value"].take(), today("rust"), today("zig")], [0, 1, 2]);

    add(&app, 2, "up", 5, 0);
    redis.run(&["ACL", "SETUSER", "default", "-hscan"]);
    link(&app, 2, json!({ "community": "go" }));
    add(&app, 2, "up", 3, 0);
    redis.run(&["ACL", "SETUSER", "default", "+hscan"]);
    super::wait_until_drained(std::slice::from_ref(&redis));
    assert_eq!(today("go"), 3);
}

#[test]
fn a_parent_that_gains_days_along_with_its_children_has_all_of_their_first_day() {
    let redis = Redis::start();
    day(0);
    let files =
        [child(1, "", FIELDS, ""), files("").remove(1), layout("c/t", 1, "", &["score i48 sat"])];
    let project = Project::new(&redis.url()).layouts(&files);
    add(&project.serve(), 1, "up", 10, 0);
    project.write("migrations/4.toml", layout("c/t", 2, DAILY, &["score i48 sat"]));
    project.write("migrations/5.toml", child(2, "", FIELDS, PARENTS));
    let app = project.serve();
    link(&app, 1, json!({ "community": "rust" }));
    super::wait_until_drained(std::slice::from_ref(&redis));
    assert_eq!(app.get("/c/rust/t:history").ok()["days"][6]["values"]["score"], 10);
}

#[test]
fn an_instance_that_does_not_know_of_parents_cannot_create_a_linked_record() {
    let redis = Redis::start();
    day(0);
    redis.run(&["ACL", "SETUSER", "behind", "on", ">secret", "~*", "+@all"]);
    let first = [&[child(1, "", FIELDS, "")], &files("")[1..]].concat();
    let behind =
        Project::new(&redis.url().replace("//", "//behind:secret@")).layouts(&first).serve();
    redis.run(&["ACL", "SETUSER", "behind", "resetkeys", "~tb:t/*"]);
    let app = Project::new(&redis.url())
        .layouts(&[first, vec![child(2, "", FIELDS, PARENTS)]].concat())
        .serve();
    link(&app, 1, json!({ "author": "ana" }));
    behind.post("/t/1/r/up:incr").problem(503, "store_unavailable");
    redis.run(&["ACL", "SETUSER", "behind", "~*"]);
    add(&behind, 1, "up", 7, 0);
    assert_karma(&app, "ana", [7, 0, 0, 7]);
}

#[test]
fn migrate_names_a_record_whose_votes_it_cannot_settle() {
    let redis = Redis::start();
    let plain = layout("t/r", 1, DAILY, &["up u32 sat", "down u32 sat"]);
    let project = Project::new(&redis.url()).layouts(&[plain]);
    project.run(&["migrate"]).ok();
    redis.run(&["HSET", "tb:t/r:{7}:a", "ana", "bad"]);
    project.write("migrations/2.toml", child(2, "", FIELDS, ""));
    project.run(&["migrate"]).fails_with(&["id \"7\"", "1 keys cannot be read"]);
}

#[test]
fn a_change_of_once_starts_afresh_and_a_replacing_import_does_not() {
    let (app, _redis, project) = start("");
    let outcome = || app.post("/t/1/r/reads:incr?actor=ana").ok()["outcome"].take();
    assert_eq!(outcome(), "applied");
    project.write("rows", r#"{"id":1,"values":{"reads":1}}"#);
    project.run(&["import", "t/r", "rows", "--mode", "replace"]).ok();
    for (version, once, expected) in
        [(2, "once = 60", "repeated"), (3, "once = 61", "applied"), (4, "once = 60", "applied")]
    {
        project.write(
            &format!("migrations/v{version}.toml"),
            child(version, "", &FIELDS.replace("once = 60", once), PARENTS),
        );
        drop(project.serve());
        wait_for_version(&app, "t/r", version);
        assert_eq!(outcome(), expected);
    }
}
