//! `--from-redis`

use serde_json::json;

use super::{adopt, export, lines, project, rows, start};
use crate::support::{Cluster, Project, Redis};

#[test]
fn hashes_and_bitfields_are_adopted_and_only_the_star_is_a_wildcard() {
    let ((_redis, project), source) = (start(""), Redis::start());
    source.run(&["BITFIELD", "p[1]:short:s", "SET", "u8", "0", "41"]);
    source.run(&["BITFIELD", "p[1]:whole:s", "SET", "i16", "8", "-3", "SET", "u32", "24", "70000"]);
    source.run(&["HSET", "p[1]:a:b:s", "c", "7", "b", "-2"]);
    source.run(&["HSET", "p1:other:s", "c", "7"]);
    adopt(&project, &source.url(), "p[1]:*:s", &[]).ok();
    assert_eq!(rows(&project), ["a:b,0,-2,7", "short,41,0,0", "whole,0,-3,70000"]);
    assert_eq!(source.keys("*").len(), 4);
}

#[test]
fn a_key_that_does_not_fit_is_named_and_nothing_is_imported() {
    let ((redis, project), source) = (start(""), Redis::start());
    source.run(&["HSET", "p:good", "a", "1"]);
    let cases: [(&[&str], &str); 11] = [
        (&["SET", "p:bad", "1234\n"], "as INCR writes it"),
        (&["PFADD", "p:bad", "ann"], "it is a HyperLogLog"),
        (&["SET", "p:bad", "abcdefgh"], "longer than the layout's 7 bytes"),
        (&["SET", "p:bad", "12345678"], "as INCR writes it; --field FIELD"),
        (&["SADD", "p:bad", "ann"], "it is a Set, which --actors FIELD reads"),
        (&["ZADD", "p:bad", "1", "ann"], "it is a Sorted set, which --actors FIELD reads"),
        (&["SET", "p:bad", "42"], "as INCR writes it"),
        (&["HSET", "p:bad", "a", "256"], "`a`: 256 is out of range"),
        (&["HSET", "p:bad", "a", "1.5"], "`a`: \"1.5\""),
        (&["HSET", "p:bad", "title", "x"], "no field \"title\"; --map"),
        (&["LPUSH", "p:bad", "1"], "it is a list"),
    ];
    for (command, message) in cases {
        source.run(command);
        adopt(&project, &source.url(), "p:*", &[]).fails_with(&["key \"p:bad\"", message]);
        source.run(&["DEL", "p:bad"]);
    }
    adopt(&project, &source.url(), "q:*", &[]).fails_with(&["no key matches q:*"]);
    adopt(&project, &source.url(), "*:*", &[]).fails_with(&["exactly one `*`"]);
    let mask = ["import", "users/permissions", "--from-redis", &source.url(), "--match", "p:*"];
    Project::new(&redis.url()).run(&mask).fails_with(&["is a mask"]);
    assert_eq!(redis.keys("*"), [""; 0]);
}

#[test]
fn a_source_is_added_once_even_if_it_has_changed_since() {
    let ((_redis, project), first, second) = (start(""), Redis::start(), Redis::start());
    let add = |url: &str| adopt(&project, url, "p:*", &["--mode", "add"]).ok();
    first.run(&["HSET", "p:1", "a", "5"]);
    second.run(&["HSET", "p:1", "a", "5"]);
    add(&first.url());
    first.run(&["HINCRBY", "p:1", "a", "1"]);
    assert!(add(&format!("{}/0", first.url())).contains("added before"));
    for other in [first.url().replace("127.0.0.1", "localhost"), second.url()] {
        adopt(&project, &other, "p:*", &["--mode", "add"])
            .fails_with(&["another address", "--again"]);
    }
    adopt(&project, &second.url(), "p:*", &["--mode", "add", "--again"]).ok();
    assert_eq!(rows(&project), ["1,10,0,0"]);
}

#[test]
fn a_source_of_text_is_refused_even_where_it_ends_with_a_field() {
    let (redis, source) = (Redis::start(), Redis::start());
    let project = project(&redis.url(), "", &["a u32 sat", "b u32 sat"]);
    for text in ["abcd", "{\"a\":5}"] {
        source.run(&["SET", "p:1", text]);
        adopt(&project, &source.url(), "p:*", &[]).fails_with(&["is text", "\"p:1\""]);
    }
    source.run(&["BITFIELD", "p:2", "SET", "u32", "0", "7"]);
    source.run(&["BITFIELD", "p:1", "SET", "u32", "32", "0"]);
    adopt(&project, &source.url(), "p:*", &[]).ok();
}

#[test]
fn digits_are_read_as_bits_only_when_asked() {
    let (redis, source) = (Redis::start(), Redis::start());
    let project = project(&redis.url(), "", &["a u32 sat", "b u32 sat"]);
    source.run(&["BITFIELD", "p:1", "SET", "u32", "0", "7"]);
    for number in ["7", "-123", "12.5", "12345678", "1234"] {
        source.run(&["SET", "p:2", number]);
        adopt(&project, &source.url(), "p:*", &[]).fails_with(&[number, "--field", "--bitfield"]);
    }
    adopt(&project, &source.url(), "p:*", &["--bitfield"]).ok();
    assert_eq!(rows(&project), ["1,7,0", "2,825373492,0"]);
}

#[test]
fn counters_are_read_as_one_field() {
    let ((_redis, project), source) = (start(""), Redis::start());
    let counters = |flags: &[&str]| {
        adopt(&project, &source.url(), "p:*", &[&["--field", "b"], flags].concat())
    };
    source.run(&["INCRBY", "p:1", "1234"]);
    source.run(&["DECRBY", "p:2", "5"]);
    let long = "0".repeat(70) + "1";
    let cases: [(&[&str], &str); 4] = [
        (&["SET", "p:bad", "40000"], "out of range"),
        (&["INCRBYFLOAT", "p:bad", "1.5"], "not whole"),
        (&["SET", "p:bad", &long], "too long"),
        (&["HSET", "p:bad", "b", "1"], "it is a Hash"),
    ];
    for (command, cause) in cases {
        source.run(&["DEL", "p:bad"]);
        source.run(command);
        counters(&[]).fails_with(&["key \"p:bad\"", cause, "--skip-bad-rows"]);
    }
    adopt(&project, &source.url(), "p:*", &["--field", "z"]).fails_with(&["--field", "no field"]);
    counters(&["--skip-id", "bad"]).ok();
    counters(&["--skip-bad-rows", "--mode", "add"]).ok();
    assert_eq!(rows(&project), ["1,0,2468,0", "2,0,-10,0"]);
}

#[test]
fn a_hash_with_other_fields_is_read_by_map_however_many_it_has() {
    let ((_redis, project), source) = (start(""), Redis::start());
    let mapped = |flags: &[&str]| adopt(&project, &source.url(), "p:*", flags);
    source.run(&["HSET", "p:1", "title", "Hello", "id", "1", "hits", "9", "a", "2", "c", "99"]);
    let others: Vec<_> = (0..2_000).map(|number| format!("z{number}")).collect();
    let pairs = others.iter().flat_map(|name| [name.as_str(), "text"]);
    source.run(&Vec::from_iter(["HSET", "p:2", "hits", "4", "a", "1"].into_iter().chain(pairs)));

    mapped(&["--map", "hit=c"]).fails_with(&["no Hash has \"hit\""]);
    mapped(&["--map", "title=id"]).fails_with(&["--map takes only fields"]);
    let output = mapped(&["--map", "hits=c", "--mode", "add"]);
    assert!(output.stderr.contains("and more") && output.stderr.len() < 1_000, "{}", output.stderr);
    output.ok();
    assert_eq!(rows(&project), ["1,2,0,9", "2,1,0,4"]);

    mapped(&["--map", "hits=b", "--mode", "add"]).fails_with(&["other flags", "--name"]);
    for _ in 0..2 {
        mapped(&["--map", "hits=b", "--mode", "add", "--name", "second", "--skip-id", "1"]).ok();
    }
    assert_eq!(rows(&project), ["1,2,0,9", "2,2,4,4"]);
}

#[test]
fn each_new_member_of_a_set_counts_once_and_in_no_day() {
    let ((_redis, project), source) = (start(super::DAILY), Redis::start());
    let sets = |flags: &[&str]| {
        adopt(&project, &source.url(), "p:*", &[&["--actors", "c"], flags].concat())
    };
    let app = project.serve();
    app.call("PUT", "/t/1/r/c/actors/ann").ok();
    app.call("PUT", "/t/1/r/c/actors/eve").ok();
    let days = export(&project, &["--format", "csv", "--days"]);
    let many: Vec<_> = (0..1_500).map(|actor| actor.to_string()).collect();
    source.run(&["SADD", "p:1", "ann", "bo", ""]);
    source.run(&["ZADD", "p:2", "0", "ann", "1700000000", "007"]);
    source.run(&Vec::from_iter(["SADD", "p:3"].into_iter().chain(many.iter().map(String::as_str))));

    sets(&[]).fails_with(&["key \"p:1\": its member \"\"", "cannot be empty"]);
    for mode in ["set", "set", "add"] {
        let output = sets(&["--skip-bad-rows", "--mode", mode]);
        assert!(!output.stderr.contains("warning"), "{}", output.stderr);
        output.ok();
        assert_eq!(rows(&project), ["1,0,0,3", "2,0,0,2", "3,0,0,1500"]);
    }
    assert_eq!(export(&project, &["--format", "csv", "--days"]), days);
    app.call("DELETE", "/t/2/r/c/actors/007")
        .status(200)
        .has(json!({ "changed": true, "value": 1 }));
    assert_eq!(lines(&export(&project, &[]))[1]["actors"], json!({ "c": ["ann"] }));
}

#[test]
fn a_counter_and_a_set_of_the_same_likes_get_a_warning_in_either_order() {
    let ((_redis, project), source) = (start(""), Redis::start());
    source.run(&["HSET", "info:1", "title", "Hello", "hits", "9", "c", "2"]);
    source.run(&["SADD", "likers:1", "ann", "bo"]);
    project.serve().call("PUT", "/t/1/r/c/actors/ann").ok();
    let add = ["--mode", "add", "--map", "hits=a"];

    let without = adopt(
        &project,
        &source.url(),
        "info:*",
        &[&add[..], &["--map", "c=-", "--dry-run"]].concat(),
    );
    assert!(without.stderr.ends_with("skipped: \"c\", \"title\"\n"), "{}", without.stderr);
    let counter = adopt(&project, &source.url(), "info:*", &add).stderr;
    assert!(counter.contains("read too, unless given --map NAME=-: \"c\""), "{counter}");
    assert!(counter.contains("id \"1\": `c` has actors"), "{counter}");
    let set = adopt(&project, &source.url(), "likers:*", &["--actors", "c", "--dry-run"]).stderr;
    assert!(set.contains("id \"1\": `c` is more than its actors"), "{set}");
}

#[test]
fn keys_that_were_added_under_a_name_are_not_added_again_without_it() {
    let ((_redis, project), source) = (start(""), Redis::start());
    source.run(&["HSET", "p:1", "a", "5"]);
    adopt(&project, &source.url(), "p:*", &["--mode", "add", "--name", "old"]).ok();
    adopt(&project, &source.url(), "p:*", &["--mode", "add"]).fails_with(&["added before"]);
    assert_eq!(rows(&project), ["1,5,0,0"]);
}

#[test]
fn a_cluster_is_adopted_whole_and_one_of_its_nodes_is_refused() {
    let (redis, source) = (Redis::start(), Cluster::start());
    let project = project(&redis.url(), "", &["n u8 sat"]);
    for id in 1..=20 {
        let key = format!("p:{id}");
        assert!(
            source.nodes.iter().any(|node| node.try_run::<u8>(&["HSET", &key, "n", "3"]).is_ok())
        );
    }
    adopt(&project, &source.nodes[0].url(), "p:*", &[]).fails_with(&["redis+cluster://"]);
    adopt(&project, &source.url(), "p:*", &[]).ok();
    assert_eq!(rows(&project), Vec::from_iter((1..=20).map(|id| format!("{id},3"))));

    for id in 1..=20 {
        let key = format!("s:{id}");
        assert!(source.nodes.iter().any(|node| node.try_run::<u8>(&["SADD", &key, "ann"]).is_ok()));
    }
    adopt(&project, &source.url(), "s:*", &["--actors", "n"]).ok();
    assert_eq!(rows(&project), Vec::from_iter((1..=20).map(|id| format!("{id},4"))));
}
