//! Values that come with their actors.

use std::process::Stdio;

use serde_json::{Value, json};

use super::{NAME, export, import, lines, rows, start};
use crate::support::{PLACEMENTS, Process, until};

const ADD: [&str; 2] = ["--mode", "add"];

fn record(id: usize, value: i64, actors: impl IntoIterator<Item = impl ToString>) -> String {
    let actors: Vec<_> = actors.into_iter().map(|actor| actor.to_string()).collect();
    format!("{}\n", json!({ "id": id, "values": { "c": value }, "actors": { "c": actors } }))
}

#[test]
fn a_value_is_added_less_those_who_were_members_already() {
    for placement in PLACEMENTS {
        let (_redis, project) = start(placement);
        let app = project.serve();
        for id in 1..=4 {
            app.call("PUT", &format!("/t/{id}/r/c/actors/ann")).ok();
        }
        let three = ["ann", "bo", "cy"];
        let file = record(1, 3, three)
            + &record(2, 10, three)
            + &record(3, 2, three)
            + &record(4, 0, three)
            + &record(5, 1, three);
        for _ in 0..2 {
            import(&project, &file, &ADD).ok();
            assert_eq!(rows(&project), ["1,0,0,3", "2,0,0,10", "3,0,0,2", "4,0,0,1", "5,0,0,1"]);
        }
        for line in lines(&export(&project, &[])) {
            assert_eq!(line["actors"], json!({ "c": ["bo", "cy", "ann"] }));
        }
    }
}

#[test]
fn actors_who_outnumber_their_value_never_lower_what_is_stored() {
    let (_redis, project) = start("");
    import(&project, record(1, 5_000, 0..1_000), &[]).ok();
    import(&project, record(1, 1, 0..1_002), &ADD).ok();
    assert_eq!(rows(&project), ["1,0,0,5000"]);
}

#[test]
fn actors_without_a_value_or_beyond_it_get_a_warning_in_every_mode() {
    let (_redis, project) = start("");
    let file =
        record(1, 2, ["a", "b"]) + &record(2, 1, ["a", "b"]) + r#"{"id":3,"actors":{"a":["x"]}}"#;
    for mode in ["set", "replace", "add"] {
        let output = import(&project, &file, &["--mode", mode, "--dry-run"]);
        let warnings: Vec<_> =
            output.stderr.lines().filter(|line| line.starts_with("warning")).collect();
        assert_eq!(
            warnings,
            [
                "warning: id \"2\": the actors of `c`, 2 in all, outnumber its value, 1",
                "warning: id \"3\": the actors of `a`, 1 in all, come with no value, and move none",
            ]
        );
        output.ok();
    }
}

#[test]
fn an_actor_who_does_not_fit_is_named() {
    let (_redis, project) = start("");
    import(&project, "id,a\n1,254\n", &[]).ok();
    let file = r#"{"id":1,"values":{"a":2},"actors":{"a":["ann","bob"]}}"#;
    import(&project, file, &ADD).fails_with(&["\"bob\" is refused, since `a` is at its max"]);
    assert_eq!(rows(&project), ["1,255,0,0"]);
}

#[test]
fn kills_and_live_likes_leave_each_actor_counted_once() {
    const ACTORS: usize = 4_000;
    let (_redis, project) = start("");
    let app = project.serve();
    let file = (1..=3).map(|id| record(id, ACTORS as i64 + 7, 0..ACTORS));
    project.write("in", file.collect::<String>());
    let value = |id| app.get(&format!("/t/{id}/r/c")).ok()["value"].as_u64().unwrap();
    let mut random = fastrand::Rng::with_seed(5);
    for id in 1..=3 {
        let mut command = project.command(&["import", NAME, "in", "--mode", "add"]);
        let mut process = Process::spawn(command.stdout(Stdio::null()).stderr(Stdio::null()));
        until("the import is within a record", || {
            let path = format!("/t/{id}/r/c/actors/{}", random.usize(..ACTORS));
            app.call("PUT", &path).ok();
            value(id) > 1_000
        });
        process.kill();
    }
    project.run(&["import", NAME, "in", "--mode", "add"]).ok();
    assert_eq!([1, 2, 3].map(value), [ACTORS as u64 + 7; 3]);
    let count = |line: &Value| line["actors"]["c"].as_array().map_or(0, Vec::len);
    assert_eq!(lines(&export(&project, &[])).iter().map(count).sum::<usize>(), 3 * ACTORS);
}

#[test]
fn a_round_that_began_by_adding_values_in_full_ends_that_way() {
    let (redis, project) = start("");
    import(&project, r#"{"id":"x","values":{"b":-2}}"#, &[]).ok();
    // Format 2 has written the total, and has yet to write the actor.
    let ledger = r#"{"round":1,"finished":false,"written":"017800","claimed":"017800","contested":"","losses":0}"#;
    let line = r#"{"id":"x","values":{"b":-2},"actors":{"b":["y"]}}"#;
    let (other_redis, other) = start("");
    other.write("in", line);
    other.run(&["import", NAME, "in", "--mode", "add"]).ok();
    let is_source = |key: &String| other_redis.get::<String>(&["GET", key]).contains("\"round\":1");
    let key = other_redis.keys("*:import:*").into_iter().find(is_source).unwrap();
    redis.run(&["SET", &key, ledger]);

    assert!(import(&project, line, &ADD).ok().contains("finished an earlier import"));
    assert_eq!(export(&project, &[]), export(&other, &[]));
    assert_eq!(rows(&project), ["x,0,-2,0"]);
}
