//! `--mode add` adds everything once, and says what it could not add.

use std::io::{PipeReader, pipe, read_to_string};
use std::process::Stdio;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{DAILY, FIELDS, NAME, export, import, project, rows, start, table};
use crate::support::{Cluster, Process, Project, Redis, day, in_parallel, until};

const ADD: [&str; 2] = ["--mode", "add"];
const AGAIN: [&str; 3] = ["--mode", "add", "--again"];
/// Several steps.
const COUNT: usize = 3_000;

#[track_caller]
fn assert_every_row(project: &Project, cells: &str) {
    let expected: Vec<_> = (1..=COUNT).map(|id| format!("{id},{cells}")).collect();
    assert_eq!(rows(project), expected);
}

/// Starts an import in which every row saturates `a`. Nobody reads its messages, so it comes to a
/// halt with a step written but not yet in the ledger.
fn stalled_import(redis: &Redis, project: &Project) -> (Process, PipeReader) {
    import(project, table("id,a", COUNT, "255"), &[]).ok();
    project.write("in", table("id,a,c", COUNT, "1,7"));
    let (messages, stderr) = pipe().unwrap();
    let mut command = project.command(&["import", NAME, "in", "--mode", "add"]);
    let process = Process::spawn(command.stdout(Stdio::null()).stderr(stderr));
    until("the second step is written", || !redis.keys("tb:t/r:{1024}:k:*").is_empty());
    (process, messages)
}

fn lasting_markers(redis: &Redis) -> usize {
    let mut ttls = redis::pipe();
    ttls.cmd("PING").ignore();
    for key in redis.keys("*:k:*") {
        ttls.cmd("TTL").arg(key);
    }
    let ttls: Vec<i64> = ttls.query(&mut redis.connect().unwrap()).unwrap();
    ttls.into_iter().filter(|&ttl| ttl == -1).count()
}

#[test]
fn a_rerun_adds_nothing_even_of_the_file_saved_another_way_unless_asked() {
    let (redis, project) = start("");
    import(&project, "id,a\n1,10\n", &[]).ok();
    import(&project, "id,a,b\n1,1,-2\n2,3,4\n2,3,\n", &ADD).ok();
    assert_eq!(rows(&project), ["1,11,-2,0", "2,6,4,0"]);

    let resaved = "\u{feff}B;ID;A\r\n4;2;6\r\n-2;1;1\r\n";
    assert!(import(&project, resaved, &ADD).ok().contains("added before"));
    assert_eq!(rows(&project), ["1,11,-2,0", "2,6,4,0"]);
    import(&project, resaved, &AGAIN).ok();
    import(&project, resaved, &ADD).ok();
    assert_eq!(rows(&project), ["1,12,-4,0", "2,12,8,0"]);
    assert_eq!(redis.keys("tb:t/r:*").len(), 4, "two records, a ledger and the path");
}

#[test]
fn a_file_that_has_changed_in_its_place_needs_a_name() {
    let (_redis, project) = start("");
    let named = |content, name| import(&project, content, &["--mode", "add", "--name", name]);
    let (first, corrected) = ("id,a\n1,10\n2,20\n", "id,a\n1,10\n2,21\n");
    import(&project, first, &ADD).ok();
    project.write("in", corrected);
    for words in [&["in", "--dry-run"][..], &["./in"]] {
        project
            .run(&[&["import", NAME], words, &ADD].concat())
            .fails_with(&["other content", "--name"]);
    }
    assert_eq!(rows(&project), ["1,10,0,0", "2,20,0,0"]);

    named(corrected, "february").ok();
    assert!(named(corrected, "february").ok().contains("added before"));
    assert!(import(&project, corrected, &ADD).ok().contains("added before"));
    named(first, "february").fails_with(&["this --name was added before with other content"]);
    assert_eq!(rows(&project), ["1,20,0,0", "2,41,0,0"]);
    named(corrected, "march").ok();
    assert_eq!(rows(&project), ["1,30,0,0", "2,62,0,0"]);

    project.write("differences", "id,a\n1,1\n");
    project.run(&["import", NAME, "differences", "--mode", "add"]).ok();
    assert_eq!(rows(&project), ["1,31,0,0", "2,62,0,0"]);
}

#[test]
fn the_ledger_is_pinned() {
    let (redis, project) = start(DAILY);
    let line = r#"{"id":"x","values":{"b":-2},"days":{"2020-01-01":{"a":1}},"actors":{"c":["y"]}}"#;
    import(&project, line, &ADD).ok();
    let key = "tb:t/r:import:5c418586e22d6e08740c9991195e6dc9";
    assert_eq!(
        redis.get::<String>(&["GET", key]),
        r#"{"round":1,"finished":true,"written":"","claimed":"","contested":"","losses":0}"#
    );
    assert_eq!(redis.get::<i64>(&["TTL", key]), -1);

    // The ledger of a path or of a name has the digest of what it last stood for.
    import(&project, line, &["--mode", "add", "--name", "june"]).ok();
    let path = project.path().join("in").canonicalize().unwrap();
    let of_path = hex::encode(&Sha256::digest(format!("path {}", path.display()))[..16]);
    let of_name = "f26c85d1efce0ad6734aa5f8e1fccc0f";
    let origin = |digest| {
        let ledger: String = redis.get(&["GET", &format!("tb:t/r:import:{digest}")]);
        serde_json::from_str::<Value>(&ledger).unwrap()["origin"].take()
    };
    assert_eq!(origin(of_name), "5c418586e22d6e08740c9991195e6dc9");
    assert_eq!(origin(&of_path), of_name);
}

#[test]
fn a_killed_import_is_finished_by_the_next_run() {
    let (redis, project) = start("");
    let (mut process, _messages) = stalled_import(&redis, &project);
    process.kill();
    // A later release has to find these too, or it would add the step again.
    assert_eq!(
        redis.keys("tb:t/r:{1024}:k:*"),
        ["tb:t/r:{1024}:k:0be8f32cd91a7430f9fdbc1637bdbd04"]
    );
    assert_eq!(rows(&project).last().unwrap(), "3000,255,0,0");

    let rerun = project.run(&[&["import", NAME, "in"][..], &AGAIN].concat());
    assert!(rerun.stdout.contains("finished an earlier import"), "{}", rerun.stdout);
    rerun.fails_with(&["3000 of the writes"]);
    assert_every_row(&project, "255,0,7");
    assert_eq!(lasting_markers(&redis), 0);
}

#[test]
fn a_run_that_is_overtaken_adds_nothing_more() {
    let (redis, project) = start("");
    let (mut slow, messages) = stalled_import(&redis, &project);
    project.run(&["import", NAME, "in", "--mode", "add"]).fails_with(&["3000 of the writes"]);
    assert!(read_to_string(messages).unwrap().contains("3000 of the writes"));
    slow.wait();
    assert_every_row(&project, "255,0,7");
    assert_eq!(lasting_markers(&redis), 0);
}

#[test]
fn runs_side_by_side_add_once_on_a_cluster() {
    let cluster = Cluster::start();
    let project = project(&cluster.url(), "", &FIELDS);
    project.write("in", table("id,c", COUNT, "7"));
    in_parallel(3, 3, |_| project.run(&["import", NAME, "in", "--mode", "add"]).ok());
    assert_every_row(&project, "0,0,7");
    assert_eq!(cluster.nodes.iter().map(lasting_markers).sum::<usize>(), 0);
}

#[test]
fn an_import_that_redis_refuses_partway_is_finished_later() {
    let (redis, project) = start("");
    let allow =
        |keys: &[&str]| redis.run(&[&["ACL", "SETUSER", "default", "resetkeys"], keys].concat());
    // The ids of up to three digits, which end inside the second step.
    allow(&["~tb:layouts", "~*:import:*", "~*:fence", "~*{?}*", "~*{??}*", "~*{???}*"]);
    let file = table("id,c", COUNT, "7");
    import(&project, &file, &ADD).fails_with(&["stopped partway", "NOPERM"]);
    allow(&["~*"]);
    assert!((513..1_000).contains(&rows(&project).len()));
    import(&project, &file, &ADD).ok();
    assert_every_row(&project, "0,0,7");
}

#[test]
fn live_increments_during_an_import_all_count() {
    let (_redis, project) = start("ids = \"dense\"");
    let service = project.serve();
    project.write("in", table("id,c", COUNT, "7"));
    let mut import = Process::spawn(
        project.command(&["import", NAME, "in", "--mode", "add"]).stdout(Stdio::null()),
    );
    let mut increments = 0;
    until("the import ends", || {
        service.post("/t/1500/r/c:incr").ok();
        increments += 1;
        import.ended().is_some()
    });
    assert!(import.wait().success());
    service.get("/t/1500/r/c").status(200).has(json!({"value": increments + 7}));
}

#[test]
fn what_saturates_or_is_refused_is_named_and_a_rerun_does_not_hide_it() {
    let (_redis, project) = start(DAILY);
    let today = day(0);
    import(&project, "id,a,b\n1,250,0\n2,0,32767\n", &[]).ok();
    import(&project, format!("id,day,a\n3,{today},255\n"), &[]).ok();
    let file = [
        json!({"id": 1, "values": {"a": 10}}),
        json!({"id": 2, "values": {"a": 1, "b": 1}}),
        json!({"id": 3, "values": {"a": 1}, "days": {&today: {"a": 1}}}),
    ];
    let file = file.map(|line| line.to_string()).join("\n");
    import(&project, &file, &ADD).fails_with(&[
        "line 1, id \"1\": `a` saturated at 255 when 10 was added to 250",
        "line 2, id \"2\": refused, with its other fields: adding 1 to 32767 takes `b` past its max",
        &format!("line 3, id \"3\" on {today}: `a` saturated at 255"),
    ]);
    let after = export(&project, &[]);
    import(&project, &file, &ADD).fails_with(&["3 of the writes did not apply in full"]);
    assert_eq!(export(&project, &[]), after);
    assert_eq!(rows(&project), ["1,255,0,0", "2,0,32767,0", "3,1,0,0"]);
}

#[test]
fn a_rerun_after_a_flag_is_appended_grants_nothing_again() {
    let redis = Redis::start();
    let mask =
        |version, flags: &str| format!("layout = \"t/m\"\nversion = {version}\nflags = [{flags}]");
    let add = |files: &[String]| {
        let project = crate::support::Project::new(&redis.url()).layouts(files);
        project.write("in", r#"{"id":"u","flags":["admin"]}"#);
        project.run(&["migrate"]).ok();
        project.run(&["import", "t/m", "in", "--mode", "add"]).ok()
    };
    let files = [mask(1, "'admin'"), mask(2, "'admin', 'new'")];
    assert!(add(&files[..1]).contains("imported 1 record"));
    assert!(add(&files).contains("added before"));
}
