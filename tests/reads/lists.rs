//! `:list`, and the actors of a field.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{adding, project, start, update};
use crate::faults::rig::{SlotMove, owner};
use crate::support::{
    Client, Cluster, KEYED, PACKED, PLACEMENTS, Project, Redis, in_parallel, until,
};

/// The items of every page. `between` runs after each, and the clients take turns.
#[track_caller]
fn pages(clients: &[&Client], path: &str, mut between: impl FnMut(usize)) -> Vec<Vec<Value>> {
    let mut pages = Vec::new();
    let mut query = String::new();
    loop {
        let page = clients[pages.len() % clients.len()].get(&format!("{path}{query}")).ok();
        let items = page.get("records").or(page.get("actors")).unwrap();
        pages.push(items.as_array().unwrap().clone());
        let Some(cursor) = page["cursor"].as_str() else { return pages };
        query = format!("&cursor={cursor}");
        between(pages.len());
    }
}

#[track_caller]
fn items(client: &Client, path: &str) -> Vec<Value> {
    let mut items = pages(&[client], path, |_| {}).concat();
    items.sort_by_key(Value::to_string);
    items
}

/// The numbers that are the ids of records, or the actors.
fn numbers(pages: &[Vec<Value>]) -> BTreeSet<i64> {
    let number = |item: &Value| item.get("id").unwrap_or(item).as_str().unwrap().parse().unwrap();
    pages.iter().flatten().map(number).collect()
}

#[test]
fn every_record_is_listed_with_its_values_by_whichever_instance_is_asked() {
    let redis = Redis::start();
    let cluster = Cluster::start();
    for (number, placement) in PLACEMENTS.into_iter().enumerate() {
        for url in [redis.url(), cluster.url()] {
            let project = project(&url, placement, &["n i32 sat"]);
            let project = project.flags(&["--namespace", &format!("n{number}")]);
            let instances = [project.serve(), project.serve()];
            update(&instances[0], (0..1_500).map(|id| adding(id, id, -(id % 3))));
            instances[0].call("PUT", "/t/7/r/n/actors/ann").ok();
            instances[0].call("DELETE", "/t/7/r").ok();

            let pages = pages(&[&instances[0], &instances[1]], "/t/r:list?limit=200", |_| {});
            assert_eq!(numbers(&pages), (0..1_500).filter(|&id| id != 7).collect());
            for record in pages.iter().flatten() {
                assert_eq!(record["id"], record["values"]["n"].to_string());
            }
            assert!(pages.len() >= 3, "{placement}: {} pages", pages.len());
        }
    }
}

#[test]
fn a_listing_misses_nothing_while_the_keyspace_grows() {
    let (app, _redis, _project) = start(KEYED, &["n i32 sat"]);
    update(&app, (0..500).map(|id| adding(id, 1, 0)));
    let grow = |page| {
        if page <= 4 {
            update(&app, (0..1_000).map(|id| adding(1_000 * page + id, 1, 0)));
        }
    };
    assert!(numbers(&pages(&[&app], "/t/r:list?limit=50", grow)).is_superset(&(0..500).collect()));
}

#[test]
fn buckets_that_are_far_too_full_are_listed_in_pieces() {
    let redis = Redis::with(&["--hash-max-listpack-entries", "4"]);
    let project = project(&redis.url(), &format!("{PACKED}\ntotal = false"), &["n i32 sat"]);
    let app = project.serve();
    update(&app, (0..20_000).map(|id| adding(id, 1, 0)));
    update(&app, [adding(-1, 1, -1)]);
    assert_eq!(numbers(&pages(&[&app], "/t/r:list?limit=100", |_| {})), (0..20_000).collect());
}

#[test]
fn a_restart_of_redis_makes_a_listing_repeat_and_miss_nothing() {
    let mut redis = Redis::start();
    let app = project(&redis.url(), KEYED, &["n i32 sat"]).serve();
    update(&app, (1..1_000).map(|id| adding(id, 1, 0)));
    in_parallel(8, 1_000, |actor| app.call("PUT", &format!("/t/0/r/n/actors/{actor}")).ok());
    redis.run(&["SAVE"]);

    for path in ["/t/r:list?limit=100", "/t/0/r/n/actors?limit=100"] {
        let restart = |page| {
            if page == 5 {
                redis.restart();
                until("it is back", || app.get("/t/0/r").status == 200);
            }
        };
        assert_eq!(numbers(&pages(&[&app], path, restart)), (0..1_000).collect());
    }
}

#[test]
fn a_slot_that_moves_to_a_node_that_has_been_listed_is_not_missed() {
    let cluster = Cluster::start();
    let app = project(&cluster.url(), KEYED, &["n i32 sat"]).serve();
    update(&app, (0..300).map(|id| adding(id, 1, 0)));
    let on_last_node =
        (0..300).map(|id| id.to_string()).find(|id| owner(&cluster, id) == 2).unwrap();
    let move_to_first_node = |page| {
        if page == 3 {
            SlotMove::begin(&cluster, &on_last_node).finish();
            until("the move is known", || app.get("/t/r:list").status == 200);
        }
    };
    assert_eq!(
        numbers(&pages(&[&app], "/t/r:list?limit=40", move_to_first_node)),
        (0..300).collect()
    );
}

#[test]
fn ids_stay_text_and_values_stay_exact() {
    for placement in [KEYED, PACKED] {
        let (app, _redis, _project) = start(placement, &["n i64 sat"]);
        let ids = ["a:20812", "l".repeat(200).leak(), "{x} */%7B", "é"];
        update(&app, ids.map(|id| adding(id, i64::MAX, 0)));
        let values = json!({ "n": i64::MAX.to_string() });
        let expected = ids.map(|id| json!({ "id": id, "values": values }));
        assert_eq!(items(&app, "/t/r:list?int64=string"), expected);
    }
}

#[test]
fn masks_are_listed_with_their_flags() {
    let redis = Redis::start();
    let app = Project::new(&redis.url()).serve();
    assert_eq!(app.get("/users/permissions:list").ok(), json!({ "records": [], "cursor": null }));
    app.send("PUT", "/users/42/permissions", json!({ "flags": ["admin", "read"] })).ok();
    let expected = json!({ "id": "42", "flags": ["read", "admin"] });
    assert_eq!(items(&app, "/users/permissions:list?"), [expected]);
}

#[test]
fn a_damaged_record_is_a_problem_among_the_others() {
    let (app, redis, _project) = start(KEYED, &["n i32 sat"]);
    update(&app, [adding("a", 1, 0), adding("b", 2, 0)]);
    redis.run(&["SET", "tb:t/r:{b}", "junk"]);
    let listed = items(&app, "/t/r:list?");
    assert_eq!(listed[0], json!({ "id": "a", "values": { "n": 1 } }));
    assert_eq!((&listed[1]["id"], &listed[1]["code"]), (&json!("b"), &json!("store_unavailable")));
}

#[test]
fn a_fields_actors_are_those_counted_in_it() {
    for placement in PLACEMENTS {
        let (app, _redis, _project) = start(placement, &["n u16 sat", "h u16 sat len = 2"]);
        in_parallel(8, 900, |actor| {
            let field = ["n", "n", "h.1"][actor % 3];
            app.call("PUT", &format!("/t/1/r/{field}/actors/{actor}")).ok()
        });
        app.call("DELETE", "/t/1/r/h.1/actors/2").ok();

        let pages = pages(&[&app], "/t/1/r/h.1/actors?limit=50", |_| {});
        assert_eq!(numbers(&pages), (5..900).step_by(3).collect());
        assert!(pages.len() >= 4);
        for path in ["/t/1/r/h.0/actors?", "/t/2/r/n/actors?"] {
            assert_eq!(items(&app, path), [""; 0]);
        }
    }
}
