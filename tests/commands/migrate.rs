//! `migrate`, `forget` and `inspect`.

use serde_json::json;

use crate::support::{
    KEYED, PACKED, PAGED, PLACEMENTS, Project, Redis, Service, day, in_parallel, layout, until,
};

fn daily(keep_days: u16) -> String {
    format!("daily = {{ zone = \"UTC\", keep_days = {keep_days} }}")
}

fn project(redis: &Redis, files: &[&String]) -> Project {
    Project::new(&redis.url()).layouts(files)
}

fn version(app: &Service) -> serde_json::Value {
    app.get("/layouts").ok()["layouts"][0]["version"].clone()
}

#[test]
fn a_dry_run_changes_nothing_and_a_sweep_leaves_nothing_to_do() {
    for (placement, keys) in [(KEYED, 600), (PAGED, 303), (PACKED, 287)] {
        let (redis, options) = (Redis::start(), format!("{placement}\n{}", daily(5)));
        let first = layout("t/r", 1, &options, &["a u8 sat", "b u8 sat"]);
        let second = layout(
            "t/r",
            2,
            &options,
            &["c u3 sat", "a u32 sat", "bee u8 sat renamed_from = \"b\""],
        );
        let app = project(&redis, &[&first]).serve();
        day(0);
        let updates: Vec<_> =
            (0..300).map(|id| json!({ "id": id, "incr": { "a": 255, "b": id % 7 } })).collect();
        app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();

        let (next, registry) = (project(&redis, &[&first, &second]), || {
            redis.get::<String>(&["HGET", "tb:layouts", "t/r"])
        });
        let before = registry();
        let plan = format!(
            "t/r: would register version 2\n  add `c`\n  `a`: type u8 -> u32, max 255 -> 4294967295\n  \
             `bee`: name b -> bee\n  a record takes 6 bytes, from 2\n  \
             warning: the rename changes replies at once: a program that reads `b` finds only `bee`\n  \
             would upgrade {keys} of {keys} keys\n"
        );
        assert_eq!((next.run(&["migrate", "--dry-run"]).ok(), registry()), (plan, before));
        assert!(
            next.run(&["migrate"]).ok().ends_with(&format!("upgraded {keys} of {keys} keys\n"))
        );
        assert!(next.run(&["migrate"]).ok().ends_with(&format!("upgraded 0 of {keys} keys\n")));
        app.post("/t/299/r/a:incr").status(200).has(json!({ "value": 256 }));
        assert_eq!(
            app.get("/t/299/r:history").ok()["days"][6]["values"],
            json!({ "c": 0, "a": 256, "bee": 5 })
        );
    }
}

#[test]
fn no_increment_is_lost_while_old_and_new_instances_share_hot_records() {
    for placement in [PAGED, PACKED] {
        let (redis, options) = (Redis::start(), format!("{placement}\n{}", daily(5)));
        let (first, second) = (
            layout("t/r", 1, &options, &["n u16 sat"]),
            layout("t/r", 2, &options, &["x u5 sat", "n u40 sat"]),
        );
        let (old, new) = (project(&redis, &[&first]).serve(), std::sync::OnceLock::new());
        in_parallel(16, 3_000, |turn| {
            if turn == 320 {
                new.get_or_init(|| project(&redis, &[&first, &second]).serve());
            }
            new.get()
                .filter(|_| turn % 2 == 0)
                .unwrap_or(&old)
                .post(&format!("/t/{}/r/n:incr", turn % 3))
                .ok();
        });
        for id in 0..3 {
            old.get(&format!("/t/{id}/r/n")).status(200).has(json!({ "value": 1_000 }));
        }
    }
}

#[test]
fn an_edited_file_stops_start_up_with_the_difference_and_the_ways_out() {
    let redis = Redis::start();
    project(&redis, &[&layout("t/r", 1, "", &["precious u16 sat"])]).run(&["migrate"]).ok();
    let edited = project(
        &redis,
        &[&layout("a/b", 1, "", &["n u8 sat"]), &layout("t/r", 1, "", &["precious u32 sat"])],
    );
    for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["migrate"]] {
        edited.run(command).fails_with(&[
            "`precious`: type u16 -> u32",
            "`version = 2`",
            "tallybit forget t/r",
        ]);
    }
    assert!(!redis.get::<bool>(&["HEXISTS", "tb:layouts", "a/b"]));
}

#[test]
fn a_drop_needs_its_flag() {
    let redis = Redis::start();
    let (first, second) = (
        layout("t/r", 1, "", &["a u8 sat", "b u8 sat"]),
        layout("t/r", 2, "dropped = [\"b\"]", &["a u8 sat"]),
    );
    project(&redis, &[&first]).run(&["migrate"]).ok();
    let next = project(&redis, &[&first, &second]);
    let app = next.serve();
    app.post("/t/1/r/b:incr").ok();
    assert!(app.log().contains("--allow-drop"));
    assert!(next.run(&["migrate", "--dry-run"]).ok().contains("needs --allow-drop"));
    next.run(&["migrate"]).fails_with(&["drops `b`", "--allow-drop"]);
    assert_eq!(version(&app), 1);

    next.run(&["migrate", "--allow-drop"]).ok();
    until("the instance has learned", || version(&app) == 2);
    app.post("/t/1/r/b:incr").problem(404, "unknown_field");
}

#[test]
fn a_longer_keep_days_extends_living_slices_and_revives_no_expired_day() {
    for placement in PLACEMENTS {
        let redis = Redis::start();
        let version = |number, keep_days| {
            layout("t/r", number, &format!("{placement}\n{}", daily(keep_days)), &["n u8 sat"])
        };
        let first = version(1, 3);
        let second = version(2, 30);
        project(&redis, &[&first])
            .serve()
            .post(&format!("/t/1/r/n:incr?at={}T12:00:00Z", day(-2)))
            .ok();
        let next = project(&redis, &[&first, &second]);
        next.run(&["migrate"]).ok();
        assert!(redis.get::<i64>(&["TTL", &redis.keys("*:2????")[0]]) > 26 * 86_400);

        let app = next.serve();
        let days = &app.get("/t/1/r:history").ok()["days"];
        assert_eq!(
            [3, 4, 5].map(|day| days[day]["values"].clone()),
            [json!(null), json!({ "n": 1 }), json!({ "n": 0 })]
        );
        app.post(&format!("/t/1/r/n:incr?at={}T12:00:00Z", day(-3)))
            .problem(422, "outside_retention");
    }
}

#[test]
fn a_sweep_names_a_damaged_key_and_upgrades_the_rest() {
    let redis = Redis::start();
    let (first, second) =
        (layout("t/r", 1, "", &["n u8 sat"]), layout("t/r", 2, "", &["n u16 sat"]));
    project(&redis, &[&first]).serve().post("/t/good/r/n:incr").ok();
    redis.run(&["SET", "tb:t/r:{bad}", "not ours"]);
    project(&redis, &[&first, &second])
        .run(&["migrate"])
        .fails_with(&["tb:t/r:{bad}", "1 keys cannot be read"]);
    assert_eq!(
        [redis.get::<i64>(&["STRLEN", "tb:t/r:{good}"]), redis.get(&["STRLEN", "tb:t/r:{bad}"])],
        [6, 8]
    );
}

#[test]
fn forget_spares_records_unless_told_and_running_instances_follow() {
    let redis = Redis::start();
    let both = project(
        &redis,
        &[&layout("t/r", 1, &daily(3), &["n u8 sat"]), &layout("t/rr", 1, "", &["n u8 sat"])],
    );
    let app = both.serve();
    app.with("idempotency-key", "k").call("PUT", "/t/1/r/n/actors/ann").ok();
    app.post("/t/1/rr/n:incr").ok();
    both.run(&["forget", "t/typo"]).fails_with(&["not registered", "t/r, t/rr"]);
    both.run(&["forget", "t/r"]).fails_with(&["has records", "--delete-data"]);
    app.get("/t/1/r/n").status(200).has(json!({ "value": 1 }));

    both.run(&["forget", "t/r", "--delete-data"]).ok();
    until("the instance has let go", || app.get("/t/1/r").status == 404);
    assert_eq!(redis.keys("tb:t*"), ["tb:t/rr:{1}"]);
    project(&redis, &[&layout("t/r", 1, "", &["other u1 sat"])]).run(&["migrate"]).ok();
    until("the instance serves the new one", || app.post("/t/1/r/other:incr").status == 200);
}

#[test]
fn inspect_sums_up_the_days_unless_asked_for_each() {
    let redis = Redis::start();
    let project = project(&redis, &[&layout("t/r", 1, &daily(90), &["a u8 sat", "b i16 sat"])]);
    let rows = (-89..=0).map(|offset| format!("1,{},200,-1\n", day(offset)));
    project.write("days.csv", format!("id,day,a,b\n{}", rows.collect::<String>()));
    project.run(&["import", "t/r", "days.csv"]).ok();

    let printed = project.run(&["inspect", "t/r", "1"]).ok();
    assert!(printed.contains(&format!("day slices: 90, from {} to {}.", day(-89), day(0))));
    assert!(printed.ends_with("  a = 18000\n  b = -90\n"), "{printed}");
    assert!(printed.lines().count() < 12, "{printed}");
    let in_full = project.run(&["inspect", "t/r", "1", "--days"]).ok();
    assert_eq!(in_full.matches("a = 200").count(), 90);
}

#[test]
fn inspect_shows_keys_versions_bytes_and_values() {
    let redis = Redis::start();
    let project = project(
        &redis,
        &[&layout(
            "t/r",
            1,
            &format!("ids = \"dense\"\n{}", daily(3)),
            &["a u8 sat", "h u8 sat len = 2"],
        )],
    );
    let (app, today) = (project.serve(), day(0));
    app.post("/t/1/r/a:incr?by=999").ok();
    app.call("PUT", "/t/1/r/h.1/actors/ann").ok();
    let printed = project.run(&["inspect", "t/r", "1", "--days"]).ok();
    let parts = [
        "key: tb:t/r:{#0}\n  TTL: none\n  version: 1",
        "bytes: ff0001",
        "a = 255  (at its cap)",
        "h = 0 1",
        &today,
        "actors: 1",
    ];
    assert!(parts.iter().all(|part| printed.contains(part)), "{printed}");
    assert!(project.run(&["inspect", "t/r", "2"]).ok().contains("does not exist"));
    redis.run(&["APPEND", "tb:t/r:{#0}", "x"]);
    project.run(&["inspect", "t/r", "1"]).fails_with(&["cannot be read"]);
}
