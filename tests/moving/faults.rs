//! Moves under traffic, and through kills and stalls.

use std::collections::{BTreeMap, BTreeSet};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{LARGER, add_version, export, fill, version};
use crate::faults::rig::{in_background, persist};
use crate::support::{
    Client, Cluster, KEYED, PACKED, PAGED, Process, Project, Redis, day, layout, until,
};
use crate::votes;

const RECORDS: u32 = 600;

fn spawn_migrate(project: &Project) -> Process {
    Process::spawn(project.command(&["migrate"]).stdout(Stdio::null()).stderr(Stdio::null()))
}

fn entry(redis: &Redis) -> Value {
    serde_json::from_str(&redis.get::<String>(&["HGET", "tb:layouts", "t/r"])).unwrap()
}

/// A count and its actors. Each thread has the records whose lock it holds to itself.
type Model = Vec<Mutex<Option<(i64, BTreeSet<u8>)>>>;

fn random_request(client: &Client, rng: &mut Rng, model: &Model) {
    let id = rng.usize(..model.len());
    let mut record = model[id].lock().unwrap();
    let (path, actor) = (format!("/t/{id}/r"), rng.u8(..40));
    let like = format!("{path}/likes/actors/{actor}");
    match rng.u8(..20) {
        0 => {
            persist(client, "DELETE", &path).ok();
            *record = None;
        }
        1..8 => {
            let (count, _) = record.get_or_insert_default();
            *count += 1;
            let keyed = client.with("idempotency-key", &rng.u64(..).to_string());
            for _ in 0..2 {
                persist(&keyed, "POST", &format!("{path}/n:incr"))
                    .status(200)
                    .has(json!({ "value": count }));
            }
        }
        8..13 => {
            let changed = record.get_or_insert_default().1.insert(actor);
            persist(client, "PUT", &like).status(200).has(json!({ "changed": changed }));
        }
        13..15 => {
            let changed = record.as_mut().is_some_and(|(_, actors)| actors.remove(&actor));
            persist(client, "DELETE", &like).status(200).has(json!({ "changed": changed }));
        }
        _ => {
            let (count, actors) = record.clone().unwrap_or_default();
            client
                .get(&like)
                .status(200)
                .has(json!({ "acted": actors.contains(&actor), "value": actors.len() }));
            let days = client.get(&format!("{path}:history")).ok()["days"].take();
            let sum: i64 = days
                .as_array()
                .unwrap()
                .iter()
                .map(|day| day["values"]["n"].as_i64().unwrap())
                .sum();
            assert_eq!(sum, count);
        }
    }
}

/// Every read must succeed, and show every write that either instance has acknowledged.
fn move_under_traffic(url: &str, route: &[&str]) {
    day(0);
    let project = Project::new(url).layouts(&[version(1, route[0])]);
    let (one, other) = (project.serve(), project.serve());
    fill(&one, RECORDS);
    let record = |id| Mutex::new((id < RECORDS).then(|| (1, BTreeSet::new())));
    let model: Model = (0..RECORDS + 100).map(record).collect();
    in_background(
        3,
        &[&one, &other],
        |client, rng| random_request(client, rng, &model),
        || {
            for (number, placement) in (2..).zip(&route[1..]) {
                add_version(&project, number, placement);
                project.run(&["migrate"]).ok();
            }
        },
    );
    let stored = export(&project, "t/r").into_iter().map(|line| {
        let actors = line["actors"]["likes"].as_array().into_iter().flatten();
        let actors = actors.map(|actor| actor.as_str().unwrap().parse().unwrap()).collect();
        (
            line["id"].as_str().unwrap().parse().unwrap(),
            (line["values"]["n"].as_i64().unwrap(), actors),
        )
    });
    let expected =
        model.into_iter().enumerate().filter_map(|(id, it)| Some((id, it.into_inner().unwrap()?)));
    assert_eq!(BTreeMap::from_iter(stored), BTreeMap::from_iter(expected));
}

#[test]
fn seeded_traffic_matches_a_model_through_moves() {
    let redis = Redis::start();
    move_under_traffic(&redis.url(), &[KEYED, PACKED, LARGER, PAGED, KEYED]);
}

#[test]
fn so_it_does_on_a_cluster() {
    let cluster = Cluster::start();
    move_under_traffic(&cluster.url(), &[KEYED, PACKED, LARGER]);
}

#[test]
fn an_instance_that_sleeps_through_a_move_neither_reads_zeros_nor_writes_to_the_old_keys() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, KEYED)]);
    // Each user can be kept from the registry, and so from learning of the move by itself.
    let sleeper = |name: &str| {
        redis.run(&["ACL", "SETUSER", name, "on", ">secret", "~*", "+@all"]);
        let url = redis.url().replace("//", &format!("//{name}:secret@"));
        Project::new(&url).layouts(&[version(1, KEYED)]).serve()
    };
    let (reader, writer) = (sleeper("reader"), sleeper("writer"));
    fill(&writer, 10);
    writer.call("PUT", "/t/1/r/likes/actors/ana").ok();
    let allow = |keys| {
        ["reader", "writer"]
            .iter()
            .for_each(|name| redis.run(&["ACL", "SETUSER", name, "resetkeys", keys]))
    };
    allow("~tb:t/*");
    add_version(&project, 2, PACKED);
    project.run(&["migrate"]).ok();

    for path in
        ["/t/1/r", "/t/1/r:history", "/t/r:list", "/t/1/r/likes/actors", "/t/1/r/likes/actors/ana"]
    {
        reader.get(path).problem(503, "store_unavailable");
    }
    for (method, path) in
        [("POST", "/t/new/r/n:incr"), ("DELETE", "/t/1/r"), ("PUT", "/t/1/r/likes/actors/ana")]
    {
        writer.call(method, path).problem(503, "store_unavailable");
    }
    assert_eq!(redis.keys("tb:t/r:{[^#]*"), [""; 0]);

    allow("~*");
    reader.get("/t/1/r/n").status(200).has(json!({ "value": 1 }));
    writer.post("/t/1/r/n:incr").status(200).has(json!({ "value": 2 }));
}

#[test]
fn a_pause_that_migrate_does_not_end_is_ended_by_a_writer() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, KEYED)]);
    let app = project.serve_with(&[]);
    fill(&app, 100);
    add_version(&project, 2, PACKED);
    let mut migrate = spawn_migrate(&project);
    until("the copy has begun", || !redis.keys("tb:t/r:{#*").is_empty());
    migrate.kill();
    // This is the fence that it would have raised next.
    let (now_seconds, _): (u64, u64) = redis.get(&["TIME"]);
    let turn = (1 << 24) + entry(&redis)["step"].as_u64().unwrap() + 1;
    redis.run(&["SET", "tb:t/r:fence", &format!("{turn} {}", (now_seconds + 2) * 1_000)]);

    let asked_at = Instant::now();
    app.get("/t/1/r/n").status(200).has(json!({ "value": 1 }));
    persist(&app, "POST", "/t/1/r/n:incr").status(200).has(json!({ "value": 2 }));
    assert!(asked_at.elapsed() > Duration::from_millis(500));
    app.call("DELETE", "/t/2/r").ok();
    for command in [["erase", "ana"], ["forget", "t/r"]] {
        project.run(&command).fails_with(&["has not finished moving"]);
    }
    project.run(&["migrate"]).ok();
    assert_eq!(export(&project, "t/r").len(), 99);
    app.get("/t/1/r/n").status(200).has(json!({ "value": 2 }));
}

#[test]
fn a_migrate_that_was_stalled_and_replaced_does_no_harm() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, KEYED)]);
    let app = project.serve();
    fill(&app, 5_000);
    add_version(&project, 2, PACKED);
    let mut stalled = spawn_migrate(&project);
    until("the copy has begun", || !redis.keys("tb:t/r:{#*").is_empty());
    stalled.signal(Signal::STOP);
    project.run(&["migrate"]).ok();
    fill(&app, 5_000);
    stalled.signal(Signal::CONT);
    assert!(stalled.wait().success());
    let records = export(&project, "t/r");
    assert!(records.len() == 5_000 && records.iter().all(|line| line["values"]["n"] == 2));
}

#[test]
fn a_redis_that_goes_back_to_before_a_move_has_its_records_where_they_then_were() {
    let mut redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, KEYED)]);
    let app = project.serve();
    fill(&app, 100);
    redis.run(&["SAVE"]);
    add_version(&project, 2, PACKED);
    project.run(&["migrate"]).ok();
    app.post("/t/1/r/n:incr").status(200).has(json!({ "value": 2 }));
    redis.process.kill();
    redis.restart();
    until("the instance has gone back too", || app.get("/t/1/r/n").json["value"] == 1);
    assert!(project.run(&["migrate"]).ok().contains("paused writes"));
    assert_eq!(export(&project, "t/r").len(), 100);
}

#[test]
fn an_import_that_adds_across_a_move_adds_once_and_leaves_no_marker() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, KEYED)]);
    project.run(&["migrate"]).ok();
    project
        .write("in", (0..8_000).fold("id,n\n".to_owned(), |rows, id| rows + &format!("{id},3\n")));
    let mut command = project.command(&["import", "t/r", "in", "--mode", "add"]);
    let mut import = Process::spawn(command.stdout(Stdio::null()));
    until("the import has begun", || redis.get(&["EXISTS", "tb:t/r:{0}"]));
    import.signal(Signal::STOP);
    let stopped_at = Instant::now();
    add_version(&project, 2, PACKED);
    project.run(&["migrate"]).ok();
    assert!(export(&project, "t/r").len() < 8_000);
    import.signal(Signal::CONT);
    let (stop, status) = (stopped_at.elapsed(), import.wait());
    assert!(status.success(), "{status}, after a stop of {stop:?}");
    let records = export(&project, "t/r");
    assert!(records.len() == 8_000 && records.iter().all(|line| line["values"]["n"] == 3));
    assert!(redis.keys("*:k:*").iter().all(|key| redis.get::<i64>(&["TTL", key]) != -1));
}

#[test]
fn taking_the_file_back_after_a_kill_removes_the_copy() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[version(1, KEYED)]);
    let app = project.serve();
    fill(&app, 100);
    add_version(&project, 2, PACKED);
    let mut migrate = spawn_migrate(&project);
    until("the copy has begun", || !redis.keys("tb:t/r:{#*").is_empty());
    migrate.kill();
    app.post("/t/1/r/n:incr").ok();
    assert!(project.run(&["usage"]).ok().contains("  moving"));
    std::fs::remove_file(project.path().join("migrations/r2.toml")).unwrap();
    project.run(&["migrate"]).ok();
    app.post("/t/1/r/n:incr").status(200).has(json!({ "value": 3 }));
    assert_eq!([redis.keys("tb:t/r:{#*"), redis.keys("*moving*")], [[""; 0]; 2]);
}

#[test]
fn a_parent_that_moves_on_a_cluster_gets_an_unfinished_batch_once() {
    let cluster = Cluster::start();
    day(0);
    let allow =
        |change| cluster.nodes.iter().for_each(|node| node.run(&["ACL", "SETUSER", "app", change]));
    ["on", ">secret", "~*", "+@all"].into_iter().for_each(allow);
    let url = cluster.url().replace("//", "//app:secret@");
    let app = Project::new(&url).layouts(&votes::files("")).serve();
    let karma = || app.get("/u/ana/k/karma").ok()["value"].take();
    app.post("/t/1/r/up:incr?by=5").ok();
    app.get("/t/r:top?field=score").ok();
    // The child's lists cannot be raised, so its next batch is never finished.
    allow("-zadd");
    app.send("PUT", "/t/1/r:parents", json!({ "author": "ana" })).ok();
    until("the parent has it", || karma() == 5);

    let moved = votes::files(PACKED).remove(1).replace("version = 1", "version = 2");
    let project = Project::new(&cluster.url()).layouts(&[votes::files("").remove(1), moved]);
    project.run(&["migrate"]).ok();
    allow("+zadd");
    until("the batch is finished", || {
        cluster.nodes.iter().all(|node| node.keys("tb:t/r:journal:{*").is_empty())
    });
    assert_eq!(karma(), 5);
    assert_eq!(export(&project, "u/k")[0]["children"], 1);
}

/// The records are so wide that the copy writes several times before its scan has ended.
#[test]
fn a_move_that_writes_while_it_still_scans_loses_no_increment() {
    const WIDE_RECORDS: usize = 3_000;
    let file = |number, placement| {
        layout("t/r", number, placement, &["n u32 sat", "wide i64 sat len = 500"])
    };
    let redis = Redis::start();
    let project = Project::new(&redis.url()).layouts(&[file(1, PACKED)]);
    let app = project.serve();
    for ids in Vec::from_iter(0..WIDE_RECORDS).chunks(1_000) {
        let updates = Vec::from_iter(ids.iter().map(|id| json!({ "id": id, "incr": { "n": 1 } })));
        app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    }
    let counts = Mutex::new(vec![1; WIDE_RECORDS]);
    let increment = |client: &Client, rng: &mut Rng| {
        let id = rng.usize(..WIDE_RECORDS);
        let reply = client.post(&format!("/t/{id}/r/n:incr"));
        if reply.status == 200 {
            counts.lock().unwrap()[id] += 1;
        } else {
            reply.status(503);
        }
    };
    project.write("migrations/r2.toml", file(2, KEYED));
    in_background(2, &[&app], increment, || drop(project.run(&["migrate"]).ok()));

    let mut stored = vec![0; WIDE_RECORDS];
    for line in export(&project, "t/r") {
        let id: usize = line["id"].as_str().unwrap().parse().unwrap();
        stored[id] = line["values"]["n"].as_i64().unwrap();
    }
    assert_eq!(stored, counts.into_inner().unwrap());
}
