//! What a move carries, and what it refuses.

use serde_json::{Value, json};

use super::{DAILY, LARGER, add_version, export, fill, version};
use crate::support::{
    Follower, KEYED, PACKED, PAGED, Project, Redis, day, in_parallel, layout, until,
};
use crate::votes;

/// Each placement is left and entered once or more, and one size follows another.
const ROUTE: [&str; 8] = [KEYED, PACKED, LARGER, PAGED, KEYED, PAGED, PACKED, KEYED];

#[test]
fn everything_of_a_record_moves_between_any_two_placements_and_the_old_keys_go() {
    let file = |number: u32, placement| {
        let fields = [
            "views i64 sat ranked = true".to_owned(),
            format!(
                "likes u32 sat {}",
                if number == 1 { "renamed_from = \"hearts\"" } else { "alert = true" }
            ),
            "seen u32 sat once = 3600".to_owned(),
        ];
        layout(
            "t/r",
            number + 2,
            &format!("{DAILY}\nchanges = {{ keep = 99 }}\n{placement}"),
            &fields,
        )
    };
    let redis = Redis::start();
    let early = ["views i64 sat", "hearts u32 sat", "seen u32 sat"];
    let project = Project::new(&redis.url()).layouts(&[layout("t/r", 1, "", &early)]);
    project.run(&["migrate"]).ok();
    project.write("migrations/2.toml", layout("t/r", 2, DAILY, &early));
    project.write("migrations/3.toml", file(1, KEYED));
    project.run(&["migrate"]).ok();

    let app = project.serve();
    let paid = || app.with("idempotency-key", "once").post("/t/1/r/views:incr?by=5");
    let view =
        |actor: u32| app.post(&format!("/t/1/r/seen:incr?actor={actor}")).ok()["outcome"].take();
    let first_reply = paid().ok();
    (0..150).for_each(|actor| assert_eq!(view(actor), "applied"));
    let crowd: Vec<_> = (0..5_000).map(|actor: u32| format!("{actor:03}")).collect();
    let lines = [
        json!({ "id": 2, "values": { "views": i64::MIN, "likes": 5_000 }, "actors": { "likes": crowd } }),
        json!({ "id": 900, "values": { "views": 7 }, "days": { day(-3): { "views": 7 } }, "actors": { "likes": crowd[..300] } }),
    ];
    project.write("in", lines.map(|line| line.to_string()).join("\n"));
    let add = || project.run(&["import", "t/r", "in", "--mode", "add"]).ok();
    add();
    app.call("PUT", "/t/1/r/likes/actors/ana").ok();
    let mut follower = Follower::new("t/r");
    until("the follower has caught up", || follower.catch_up(&app).is_some());
    let restarts = follower.restarts;
    let history = || app.get(&format!("/t/900/r:history?from={}", day(-4))).ok();
    let (exported, days, keys) = (export(&project, "t/r"), history(), redis.keys("tb:t/r:{*"));
    assert_eq!(days["days"][0]["values"], Value::Null);

    for (number, placement) in (2..).zip(&ROUTE[1..]) {
        project.write(&format!("migrations/{}.toml", number + 2), file(number, placement));
        assert!(project.run(&["migrate"]).ok().contains("paused writes for"), "{placement}");
        add();
        assert_eq!(
            (export(&project, "t/r"), history()),
            (exported.clone(), days.clone()),
            "{placement}"
        );
        assert_eq!(paid().ok(), first_reply);
        assert_eq!([view(0), view(149)], ["repeated"; 2]);
        app.call("PUT", "/t/2/r/hearts/actors/007").status(200).has(json!({ "changed": false }));
        for actor in ["000", "150", "299"] {
            app.get(&format!("/t/900/r/likes/actors/{actor}"))
                .status(200)
                .has(json!({ "acted": true }));
        }
        let top = app.get("/t/r:top?field=views&limit=1");
        top.status(200).has(json!({ "records": [{ "id": "900", "value": 7 }], "complete": true }));
        assert!(!project.run(&["usage"]).ok().contains("  moving"));
    }
    assert_eq!(redis.keys("tb:t/r:{*"), keys);
    let lasts = |key: &String| redis.get::<i64>(&["TTL", key]) < 0;
    let lasting: Vec<_> = keys.iter().filter(|key| lasts(key)).map(|key| &key[7..]).collect();
    assert_eq!(lasting, ["{1}", "{1}:a", "{2}", "{2}:a", "{900}", "{900}:a"]);
    app.post("/t/3/r/views:incr").ok();
    until("the follower has the change", || {
        follower.catch_up(&app).is_some() && follower.copy.contains_key("3")
    });
    assert_eq!(follower.restarts, restarts);
}

#[test]
fn a_mask_and_a_layout_of_days_move_too() {
    let mask = |number, placement| {
        format!("layout = \"m/p\"\nversion = {number}\n{placement}\nflags = [\"a\", \"b\"]")
    };
    let quota = |number, placement| {
        layout("q/d", number, &format!("total = false\n{DAILY}\n{placement}"), &["n u8 fail"])
    };
    let redis = Redis::start();
    day(0);
    let project = Project::new(&redis.url()).layouts(&[mask(1, KEYED), quota(1, KEYED)]);
    let app = project.serve();
    app.call("PUT", "/m/1/p/b").ok();
    app.post("/q/1/d/n:incr?by=255").ok();
    // One run makes several moves.
    for (number, placement) in [(2, PACKED), (3, KEYED)] {
        project.write(&format!("migrations/m{number}.toml"), mask(number, placement));
    }
    project.write("migrations/q.toml", quota(2, PACKED));
    assert_eq!(project.run(&["migrate"]).ok().matches("paused writes").count(), 3);
    app.get("/m/1/p").status(200).has(json!({ "flags": ["b"] }));
    app.post("/q/1/d/n:incr").problem(409, "overflow");
}

#[test]
fn children_and_parents_move_and_stay_in_step() {
    let redis = Redis::start();
    day(0);
    let project = Project::new(&redis.url()).layouts(&votes::files(""));
    let app = project.serve();
    app.send("PUT", "/t/1/r:parents", json!({ "author": "ana", "community": "rust" })).ok();
    app.call("PUT", "/t/1/r/up/actors/bo").ok();
    for (name, file) in ["r", "k"].iter().zip(votes::files(PACKED)) {
        project
            .write(&format!("migrations/{name}.toml"), file.replace("version = 1", "version = 2"));
    }
    project.run(&["migrate"]).ok();
    app.call("PUT", "/t/1/r/down/actors/bo").status(200).has(json!({ "replaced": "up" }));
    app.call("DELETE", "/u/ana/k").problem(409, "has_children");
    app.get("/u/ana/k/karma").status(200).has(json!({ "value": -1 }));
}

#[test]
fn serve_leaves_a_move_pending_and_a_dry_run_changes_nothing() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, KEYED)]);
    fill(&project.serve(), 10);
    add_version(&project, 2, PACKED);
    let stored = || (redis.keys("*"), redis.get::<String>(&["HGET", "tb:layouts", "t/r"]));
    let before = stored();
    let app = project.serve();
    assert!(app.log().contains("`tallybit migrate` moves them"));
    app.get("/t/9/r/n").status(200).has(json!({ "value": 1 }));
    assert!(project.run(&["migrate", "--dry-run"]).ok().contains("would move to version 2"));
    assert_eq!(stored(), before);
}

#[test]
fn an_id_that_is_no_number_or_a_damaged_record_stops_the_move_and_leaves_nothing() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, KEYED)]);
    let app = project.serve();
    fill(&app, 300);
    add_version(&project, 2, PAGED);
    let assert_stops = |words: &[&str]| {
        let keys = redis.keys("*{*");
        project.run(&["migrate", "--dry-run"]).fails_with(&words[..1]);
        project.run(&["migrate"]).fails_with(&[words, &["t/r has not moved"]].concat());
        assert_eq!((redis.keys("*{*"), redis.keys("*moving*")), (keys, vec![]));
        app.post("/t/1/r/n:incr").ok();
    };
    app.post("/t/007/r/n:incr").ok();
    assert_stops(&["id \"007\" cannot move"]);
    app.with("idempotency-key", "k").call("DELETE", "/t/007/r").ok();
    for key in ["tb:t/r:{5}", "tb:t/r:{5}:a", "tb:t/r:{5}:odd"] {
        redis.run(&["SET", key, "junk"]);
        assert_stops(&["cannot read", "5"]);
        redis.run(&["DEL", key]);
    }
    project.run(&["migrate"]).ok();
    assert_eq!(export(&project, "t/r").len(), 300);
    until("the instance knows", || app.get("/t/007/r").status == 400);
}

#[test]
fn a_move_that_redis_has_no_room_for_does_not_start() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, LARGER)]);
    fill(&project.serve(), 10_000);
    add_version(&project, 2, KEYED);
    let used: u64 = redis.get::<redis::InfoDict>(&["INFO"]).get("used_memory").unwrap();
    redis.run(&["CONFIG", "SET", "maxmemory", &(used + 1_500_000).to_string()]);
    project.run(&["migrate"]).fails_with(&["has not moved", "its copy needs about"]);
    assert_eq!(redis.keys("tb:t/r:{[^#]*"), [""; 0]);
    project.run(&["migrate", "--dry-run"]).fails_with(&["would not start"]);
    redis.run(&["CONFIG", "SET", "maxmemory", &(used + 9_000_000).to_string()]);
    project.run(&["migrate"]).ok();
}

#[test]
fn a_parent_that_only_a_journal_names_stops_a_move_to_dense_ids() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&votes::files(""));
    let mut app = project.serve();
    redis.run(&["ACL", "SETUSER", "default", "-hscan"]);
    app.send("PUT", "/t/1/r:parents", json!({ "author": "ana" })).ok();
    app.process.kill();
    redis.run(&["ACL", "SETUSER", "default", "+hscan"]);
    let dense = votes::files("").remove(1).replace("version = 1", &format!("version = 2\n{PAGED}"));
    project.write("migrations/k.toml", dense);
    project.run(&["migrate"]).fails_with(&["id \"ana\" cannot move"]);
}

#[test]
fn two_migrates_at_once_move_once() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, KEYED)]);
    fill(&project.serve(), 2_000);
    let before = export(&project, "t/r");
    add_version(&project, 2, PACKED);
    let printed = in_parallel(2, 2, |_| project.run(&["migrate"]).ok()).concat();
    assert_eq!(printed.matches("paused writes").count(), 1, "{printed}");
    assert_eq!(export(&project, "t/r"), before);
}
