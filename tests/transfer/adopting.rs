//! `--from-redis`

use super::{NAME, project, rows, start};
use crate::support::{Cluster, Output, Project, Redis};

fn adopt(project: &Project, url: &str, pattern: &str, flags: &[&str]) -> Output {
    project.run(&[&["import", NAME, "--from-redis", url, "--match", pattern], flags].concat())
}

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
    let cases: [(&[&str], &str); 6] = [
        (&["SET", "p:bad", "12345678"], "8 bytes are longer than the layout's 7"),
        (&["SET", "p:bad", "42"], "as INCR writes it"),
        (&["HSET", "p:bad", "a", "256"], "`a`: 256 is out of range"),
        (&["HSET", "p:bad", "a", "1.5"], "`a`: \"1.5\""),
        (&["HSET", "p:bad", "title", "x"], "no field \"title\""),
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
    for text in ["1234", "{\"a\":5}"] {
        source.run(&["SET", "p:1", text]);
        adopt(&project, &source.url(), "p:*", &[]).fails_with(&["is text", "\"p:1\""]);
    }
    source.run(&["BITFIELD", "p:2", "SET", "u32", "0", "7"]);
    source.run(&["BITFIELD", "p:1", "SET", "u32", "32", "0"]);
    adopt(&project, &source.url(), "p:*", &[]).ok();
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
}
