//! Full buckets, long ids, and what `check` and `usage` say of memory.

use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{BUCKET, DAILY, start, version};
use crate::support::{Cluster, KEYED, PAGED, Project, Redis, layout, policy};

fn usage(project: &Project) -> Value {
    project.run(&["usage", "--json"]).ok().parse().unwrap()
}

/// A CSV file of `count` records with 7-byte ids, each with these cells.
fn table(header: &str, count: u64, cells: &str) -> String {
    let rows = (1_000_000..1_000_000 + count).map(|id| format!("{id},{cells}\n"));
    format!("id,{header}\n{}", rows.collect::<String>())
}

#[test]
fn a_bucket_far_beyond_one_page_is_exported_swept_and_counted_whole() {
    let (redis, project) = start(&["a u8 sat", "b u8 sat"]);
    // These ids all lead to one bucket.
    let is_neighbour = |id: &u64| {
        let hash = Sha256::digest(id.to_string());
        u64::from_be_bytes(*hash.first_chunk().unwrap()) % 512 == 3 * 64 + 33
    };
    let ids: Vec<_> = (0..).filter(is_neighbour).take(700).collect();
    let file = |header, cells| {
        let rows = ids.iter().map(|id| format!("{id},{cells}\n"));
        format!("{header}\n{}", rows.collect::<String>())
    };
    project.write("in", file("id,a,b", "1,2"));
    project.run(&["import", "t/r", "in"]).ok();
    assert_eq!(redis.get::<String>(&["OBJECT", "ENCODING", BUCKET]), "hashtable");

    project.write("migrations/2.toml", version(2, "dropped = [\"b\"]", &["a u8 sat"]));
    project.run(&["migrate", "--allow-drop"]).ok();
    assert_eq!(project.run(&["export", "t/r", "--format", "csv"]).ok(), file("id,a", "1"));
    let entries: Vec<Vec<u8>> = redis.get(&["HVALS", BUCKET]);
    assert_eq!(entries.iter().filter(|entry| **entry == [0x91, 1]).count(), ids.len());

    assert_eq!(usage(&project)["layouts"]["t/r"]["records"], ids.len());
    assert!(project.run(&["usage"]).ok().contains("t/r has outgrown its `expected_records`"));
}

#[test]
fn a_layout_past_its_guess_is_not_outgrown_while_its_buckets_stay_compact() {
    let (redis, project) = start(&["a u8 sat"]);
    let rows: String = (0..5_000).map(|id| format!("{id},1\n")).collect();
    project.write("in", format!("id,a\n{rows}"));
    project.run(&["import", "t/r", "in"]).ok();
    assert_eq!(redis.get::<String>(&["OBJECT", "ENCODING", BUCKET]), "listpack");
    assert_eq!(usage(&project)["layouts"]["t/r"]["outgrown"], false);
    assert!(!project.run(&["usage"]).ok().contains("outgrown"));
}

#[test]
fn a_long_id_works_and_leaves_the_buckets_of_short_ones_compact() {
    let (redis, project) = start(&["a u8 sat"]);
    let app = project.serve();
    let ids = (0..200).flat_map(|number| [format!("{number:x<64}"), format!("{number:x<200}")]);
    let updates: Vec<_> = ids.map(|id| json!({ "id": id, "incr": { "a": 1 } })).collect();
    app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    for key in redis.keys("*{#g*") {
        assert_eq!(redis.get::<String>(&["OBJECT", "ENCODING", &key]), "listpack", "{key}");
    }
    app.call("PUT", &format!("/t/{:x<200}/r/a/actors/ann", 7))
        .status(200)
        .has(json!({ "value": 2 }));
    assert_eq!(project.run(&["export", "t/r"]).ok().lines().count(), 400);
}

#[test]
fn the_estimate_of_check_is_near_what_redis_takes() {
    const RECORDS: u64 = 25_000;
    let packed = format!("storage = \"packed\"\nexpected_records = {RECORDS}");
    for placement in [KEYED, PAGED, &packed] {
        let redis = Redis::start();
        let fields = ["a u32 sat", "b u32 sat", "c u32 sat", "d u32 sat"];
        let project = Project::new(&redis.url()).layouts(&[layout("t/r", 1, placement, &fields)]);
        project.write("in", table("a,b,c,d", RECORDS, &["4294967295"; 4].join(",")));
        project.run(&["import", "t/r", "in"]).ok();
        let measured = usage(&project)["layouts"]["t/r"]["bytes"].as_f64().unwrap();

        let printed = project.run(&["check"]).ok();
        let line = printed.lines().find(|line| line.contains("in Redis")).unwrap();
        let largest: f64 = line.rsplit(' ').find_map(|word| word.parse().ok()).unwrap();
        // `usage` leaves out the table of keys. The estimate is for Redis 7.0, and later servers
        // take less for a key.
        let is_7_0 = redis.get::<String>(&["INFO", "server"]).contains("redis_version:7.0.");
        let ratio_max = if is_7_0 { 2. } else { 2.5 };
        let ratio = largest * RECORDS as f64 / measured;
        assert!((0.9..ratio_max).contains(&ratio), "{ratio} for {placement}: {line}");
    }
}

#[test]
fn usage_accounts_for_every_key_of_the_namespace_on_a_cluster() {
    let cluster = Cluster::start();
    let packed = format!("storage = \"packed\"\n{DAILY}");
    let project = Project::new(&cluster.url())
        .layouts(&[
            layout("t/keyed", 1, DAILY, &["n u8 sat"]),
            layout("t/packed", 1, &packed, &["n u8 sat"]),
        ])
        .config(&policy("login", &[(5, 3_600)], ""));
    let app = project.serve();
    for id in ["1", "2", "a:b"] {
        for name in ["keyed", "packed"] {
            let like = format!("/t/{id}/{name}/n/actors/ann");
            app.with("idempotency-key", "k").call("PUT", &like).ok();
        }
        app.post(&format!("/ratelimit/{id}?policy=login")).ok();
    }
    app.call("PUT", "/events/view/actors/ann").ok();

    let usage = usage(&project);
    for name in ["t/keyed", "t/packed"] {
        for kind in ["totals", "days", "actors", "bookkeeping"] {
            assert_eq!(usage["layouts"][name]["kinds"][kind]["keys"], 3, "{name} {kind}");
        }
    }
    assert_eq!(usage["layouts"]["t/packed"]["records"], 3);
    assert_eq!(usage["layouts"]["t/packed"]["outgrown"], false);
    assert_eq!(usage["policies"]["login"]["kinds"]["windows"]["keys"], 3);
    assert_eq!(usage["audiences"]["kinds"]["marks"]["keys"], 1);
    assert_eq!(usage["other"]["keys"], 1, "only the registry is left: {usage}");

    let mut sizes = Vec::new();
    for node in &cluster.nodes {
        sizes.extend(node.keys("*").iter().map(|key| node.get::<u64>(&["MEMORY", "USAGE", key])));
    }
    assert_eq!(usage["keys"], sizes.len());
    assert_eq!(usage["bytes"], sizes.iter().sum::<u64>());
}
