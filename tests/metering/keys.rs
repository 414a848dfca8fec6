//! Idempotency keys on the routes that charge. `audit.rs` has them under faults.

use serde_json::{Value, json};

use super::{CHAT, Site, check, used};
use crate::faults::rig::owner;
use crate::support::{Client, Cluster, Held, Project, Reply, in_parallel, policy};

fn is_replayed(reply: &Reply) -> bool {
    reply.header("idempotent-replayed") == Some("true")
}

fn check_of(id: &str, cost: u64) -> Value {
    json!({ "id": id, "cost": cost })
}

fn used_by(app: &Client, id: &str) -> Value {
    app.get(&format!("/ratelimit/{id}/window")).ok()["windows"][0]["used"].take()
}

#[test]
fn a_repeat_gets_the_first_reply_and_another_request_is_refused() {
    let site = Site::with(CHAT);
    let checks =
        |cost| json!({ "checks": [check("tokens", cost), check("default", 1)] }).to_string();
    let requests = [
        ("/ratelimit/k?policy=tokens&cost=100", String::new()),
        ("/ratelimit/k?policy=tokens&cost=100&tier=pro", String::new()),
        ("/ratelimit/k/charge?policy=tokens&cost=100", String::new()),
        ("/ratelimit/k/refund?policy=tokens&cost=100", String::new()),
        ("/ratelimit", checks(20)),
        ("/_/reservations", checks(20)),
        ("/_/reservations", checks(3)),
    ];
    let keyed = |position: usize| site.with("idempotency-key", &position.to_string());
    let send = |key, (path, body): &(&str, String)| keyed(key).send("POST", path, body);
    let firsts: Vec<_> =
        requests.iter().enumerate().map(|(key, request)| send(key, request)).collect();

    for (key, first) in firsts.iter().enumerate() {
        assert!(first.status == 200 && !is_replayed(first), "{}", first.text);
        for (position, request) in requests.iter().enumerate() {
            let again = send(key, request);
            if position == key {
                assert!(again.text == first.text && is_replayed(&again), "{}", again.text);
                assert_eq!(again.header("ratelimit"), first.header("ratelimit"));
            } else {
                again.problem(422, "idempotency_mismatch");
            }
        }
    }
    assert_eq!((used(&site, "tokens"), used(&site, "default")), (vec![243, 243], vec![3]));
    let allowed = [("policy", "tokens"), ("decision", "allowed")];
    assert_eq!(site.metric("tallybit_ratelimit_decisions_total", &allowed), Some(5.));
    assert!(!is_replayed(&keyed(0).post("/ratelimit/another?policy=tokens").status(200)));
}

#[test]
fn a_refusal_is_not_remembered_and_a_repeat_is_not_refused() {
    let site = Site::with(&policy("default", &[(5, 3600)], "block_seconds = 600"));
    let [first, second] = ["first", "second"].map(|key| site.with("idempotency-key", key));
    first.post("/ratelimit/k?cost=5").ok();
    second.post("/ratelimit/k?cost=5").problem(429, "rate_limited");
    first.post("/ratelimit/k?cost=5").status(200).has(json!({ "remaining": 0 }));

    // On a full Redis, the service looks whether the id is over its limit.
    site.redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    first.post("/ratelimit/k?cost=5").problem(503, "store_unavailable");
    second.post("/ratelimit/k?cost=5").problem(429, "rate_limited");
    site.redis.run(&["CONFIG", "SET", "maxmemory", "0"]);

    site.call("DELETE", "/ratelimit/k").ok();
    assert!(!is_replayed(&second.post("/ratelimit/k?cost=4").status(200)));
}

#[test]
fn what_proxies_send_never_reads_the_key() {
    let gate = "hash_ids = false\ngate = { header = \"x-customer\" }";
    let site = Site::with(&policy("default", &[(100, 3600)], gate));
    let client = site.with("idempotency-key", "same").with("idempotency-seconds", "never");
    for _ in 0..2 {
        client.get("/ratelimit/k").ok();
        client.with("x-customer", "k").post("/gate/default").ok();
    }
    assert_eq!(used(&site, "default"), [4]);
}

#[test]
fn a_repeat_gets_the_first_reply_after_the_policy_has_changed() {
    let site = Site::with(&policy("default", &[(100, 3600)], ""));
    let send = |app: &Client, path| app.with("idempotency-key", path).post(path).ok();
    let paths = ["/ratelimit/k", "/ratelimit/k/charge"];
    let firsts = paths.map(|path| send(&site, path));
    site.project.write("tallybit.toml", policy("default", &[(5, 60), (9, 600)], ""));
    let later = site.project.serve();
    assert_eq!(paths.map(|path| send(&later, path)), firsts);
}

#[test]
fn what_a_shadow_policy_let_through_stays_admitted_once_it_is_enforced() {
    let site = Site::with(&policy("default", &[(1, 3600)], "shadow = true"));
    let send = |app: &Client| app.with("idempotency-key", "once").post("/ratelimit/k?cost=2");
    send(&site).status(200).has(json!({ "would_deny": true }));
    site.project.write("tallybit.toml", policy("default", &[(1, 3600)], ""));
    assert!(is_replayed(&send(&site.project.serve()).status(200)));
}

#[test]
fn a_key_is_remembered_for_as_long_as_its_request_asks() {
    let (site, clock) = Site::at("2030-02-05T12:00:00Z", &policy("default", &[(100, 86_400)], ""));
    let batch =
        json!({ "updates": [{ "id": 2, "incr": { "likes": 1 }, "idempotency_key": "own" }] });
    let send_all = || {
        let lasting = site.with("idempotency-seconds", "7200");
        let keyed = lasting.with("idempotency-key", "long");
        keyed.post("/posts/1/stats/likes:incr").ok();
        lasting.send("POST", "/posts/stats:batchUpdate", &batch).ok();
        site.with("idempotency-key", "usual").post("/ratelimit/other").ok();
        let held = keyed.reserve(&[check("default", 1)], 86_400).held();
        let likes =
            [1, 2].map(|id| site.get(&format!("/posts/{id}/stats/likes")).ok()["value"].take());
        (json!([likes, used_by(&site, "k"), used_by(&site, "other")]), held.0)
    };
    let (counts, first) = send_all();
    assert_eq!(counts, json!([[1, 1], 1, 1]));
    clock.set("2030-02-05T13:59:00Z");
    assert_eq!(send_all(), (json!([[1, 1], 1, 2]), first.clone()));
    clock.set("2030-02-05T14:01:00Z");
    let (counts, later) = send_all();
    assert!(counts == json!([[2, 2], 2, 2]) && later != first, "{counts}");
}

#[test]
fn a_keyed_settle_replays_after_the_reservations_time() {
    let (site, clock) = Site::at("2030-02-05T12:00:00Z", CHAT);
    let job = site.with("idempotency-key", "job");
    let settled = job.reserve(&[check("default", 400)], 60).held();
    let abandoned = site.reserve(&[check("default", 50)], 60).held();
    job.settle(&settled, &[10]).status(200).has(json!({ "repeated": false }));

    clock.set("2030-02-05T12:10:00Z");
    assert!(is_replayed(
        &job.settle(&settled, &[10]).status(200).has(json!({ "repeated": false }))
    ));
    job.settle(&settled, &[11]).problem(422, "idempotency_mismatch");
    job.settle(&abandoned, &[10]).problem(404, "unknown_reservation");
    assert_eq!(used(&site, "default"), [60]);
}

/// Three ids on three nodes.
fn ids_apart(cluster: &Cluster, prefix: usize) -> [String; 3] {
    let ids = || (0..).map(|number| format!("{prefix}-{number}"));
    [0, 1, 2].map(|node| ids().find(|id| owner(cluster, id) == node).unwrap())
}

#[test]
fn copies_that_race_across_slots_charge_once_and_get_one_reservation() {
    let cluster = Cluster::start();
    let project = Project::new(&cluster.url()).config(CHAT);
    let apps = [project.serve(), project.serve()];
    for round in 0..20 {
        let ids = ids_apart(&cluster, round);
        let checks = ids.each_ref().map(|id| check_of(id, 400));
        let copy = |turn: usize, key| apps[turn % 2].with("idempotency-key", key);
        let held = in_parallel(8, 8, |turn| copy(turn, "job").reserve(&checks, 600).held().0);
        assert!(held.iter().all(|text| *text == held[0]));
        in_parallel(8, 8, |turn| copy(turn, "job").settle(&Held(held[0].clone()), &[1, 2, 3]).ok());
        let body = json!({ "checks": checks });
        in_parallel(8, 8, |turn| copy(turn, "hit").send("POST", "/ratelimit", &body).ok());
        assert_eq!(ids.map(|id| used_by(&apps[0], &id)), [401, 402, 403]);
    }
}

#[test]
fn a_repeat_finishes_what_reached_only_some_slots_or_else_takes_it_back() {
    let cluster = Cluster::start();
    let app = Project::new(&cluster.url()).config(CHAT).serve();
    let cases = ["/ratelimit", "/_/reservations"].map(|path| [(path, true), (path, false)]);
    for (case, (path, has_room)) in cases.concat().into_iter().enumerate() {
        let ids = ids_apart(&cluster, case);
        let body = json!({ "checks": ids.each_ref().map(|id| check_of(id, 400)) });
        let send = || app.with("idempotency-key", "job").send("POST", path, &body);
        let first = send().ok();
        // As if the first copy had never reached this node.
        cluster.nodes[1].run(&["FLUSHALL"]);

        if has_room {
            assert_eq!(send().ok()["reservation"], first["reservation"]);
        } else {
            app.post(&format!("/ratelimit/{}?cost=700", ids[1])).ok();
            send().problem(429, "rate_limited");
            assert_eq!(ids.each_ref().map(|id| used_by(&app, id)), [0, 700, 0]);
            app.call("DELETE", &format!("/ratelimit/{}", ids[1])).ok();
            assert!(!is_replayed(&send().status(200)));
        }
        assert!(is_replayed(&send().status(200)));
        assert_eq!(ids.map(|id| used_by(&app, &id)), [400; 3]);
    }
}
