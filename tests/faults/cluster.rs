//! A Cluster moves slots and replaces primaries under load.

use serde_json::{Value, json};

use super::rig::{
    INCREMENT, Retry, SlotMove, Traffic, VIEWS, cluster_with_a_replica, is_primary, node_id, owner,
    persist, serve_hastily, statistic, wait_until_copied,
};
use crate::support::{Client, Cluster, Project, in_parallel, layout, policy, until};

fn redirects(cluster: &Cluster, kind: &str) -> u64 {
    cluster.nodes.iter().map(|node| statistic(node, &format!("errorstat_{kind}:count="))).sum()
}

#[test]
fn a_key_that_has_moved_ahead_of_its_slot_is_followed() {
    let cluster = Cluster::start();
    let service = Project::new(&cluster.url()).serve();
    service.call("PUT", "/users/1/permissions/read").ok();
    let moving = SlotMove::begin(&cluster, "1");
    moving.carry("tb:users/permissions:{1}");
    service.call("PUT", "/users/1/permissions/write").status(200).has(json!({ "mask": "3" }));
    service.get("/users/1/permissions").status(200).has(json!({ "mask": "3" }));
    assert!(redirects(&cluster, "ASK") >= 2);
}

#[test]
fn a_record_that_is_split_between_two_nodes_takes_no_write_until_it_is_whole() {
    let cluster = Cluster::start();
    let service = Project::new(&cluster.url()).serve_with(&["--timeout-ms", "3000"]);
    service.post(INCREMENT).ok();
    let moving = SlotMove::begin(&cluster, "1");
    moving.carry("tb:posts/stats:{1}");
    service.post(INCREMENT).problem(503, "store_unavailable").naming("TRYAGAIN");
    service.get(VIEWS).status(200).has(json!({ "value": 1 }));
    moving.finish();
    service.post(INCREMENT).status(200).has(json!({ "value": 2 }));
}

#[test]
fn the_counts_are_exact_through_resharding() {
    let cluster = Cluster::start();
    let service = Project::new(&cluster.url()).serve();
    let unkeyed = Traffic::new(Retry::Never);
    let keyed = Traffic::new(Retry::WithKey);
    let turned_away = || redirects(&cluster, "ASK") + redirects(&cluster, "TRYAGAIN");
    keyed.under_load(&[&service], || {
        unkeyed.under_load(&[&service], || {
            for counter in 0..4 {
                for traffic in [&unkeyed, &keyed] {
                    let id = traffic.id(counter);
                    let turned_away_before = turned_away();
                    let moving = SlotMove::begin(&cluster, &id);
                    moving.carry(&format!("tb:posts/stats:{{{id}}}"));
                    until("a request meets the move", || turned_away() > turned_away_before);
                    moving.finish();
                    traffic.wait_for_progress();
                }
            }
        });
    });
    assert_eq!(unkeyed.counts().unknown, 0);
    unkeyed.assert_correct(&service);
    keyed.assert_correct(&service);
}

#[test]
fn a_scan_fails_rather_than_miss_the_keys_of_a_moving_slot() {
    let cluster = Cluster::start();
    let project = Project::new(&cluster.url()).layouts(&[layout("a/b", 1, "", &["n u8 sat"])]);
    project.serve().post("/a/1/b/n:incr").ok();
    project.write("migrations/2.toml", layout("a/b", 2, "", &["n u16 sat"]));
    let moving = SlotMove::begin(&cluster, "1");
    project.run(&["migrate"]).fails_with(&["moved slots"]);
    moving.finish();
    assert!(project.run(&["migrate"]).ok().contains("upgraded 1 of 1 keys"));
}

#[test]
fn the_counts_hold_through_a_planned_failover_and_the_death_of_the_only_seed() {
    let mut cluster = cluster_with_a_replica();
    let seed = format!("redis+cluster://127.0.0.1:{}", cluster.nodes[3].port);
    let service = serve_hastily(&Project::new(&seed), &[]);
    let traffic = Traffic::new(Retry::WithKey);
    traffic.under_load(&[&service], || {
        cluster.nodes[3].run(&["CLUSTER", "FAILOVER"]);
        until("the two have changed places", || !is_primary(&cluster.nodes[0]));
    });

    wait_until_copied(&cluster.nodes[3]);
    cluster.nodes[3].process.kill();
    traffic.until_the_end_of(&[&service], || {
        traffic.wait_for_failure();
        cluster.nodes[0].run(&["CLUSTER", "FAILOVER", "TAKEOVER"]);
        traffic.wait_for_progress();
    });
    traffic.assert_correct(&service);
}

#[test]
fn a_seed_that_is_cut_off_from_the_cluster_is_not_believed() {
    let (cluster, mut apart) = (Cluster::start(), Cluster { nodes: Vec::new() });
    apart.join(&[], |node| node.run(&["CLUSTER", "ADDSLOTSRANGE", "0", "16000"]));
    let url = cluster.url().replace("redis+cluster://", &format!("{},", apart.url()));
    let service = Project::new(&url).serve();
    until("it has been asked several times", || {
        service.post(INCREMENT).ok();
        statistic(&apart.nodes[0], "cmdstat_cluster|info:calls=") >= 4
    });
    assert_eq!(redirects(&apart, "CLUSTERDOWN"), 0);
}

#[test]
fn a_clusters_replica_answers_record_reads_but_no_mask_read() {
    let cluster = cluster_with_a_replica();
    let service = Project::new(&cluster.url()).serve_with(&["--replica-reads"]);
    let id = (0..).find(|id: &u32| owner(&cluster, &id.to_string()) == 0).unwrap();
    persist(&service, "POST", &format!("/posts/{id}/stats/views:incr"));
    wait_until_copied(&cluster.nodes[0]);
    let before = statistic(&cluster.nodes[3], "cmdstat_get:calls=");
    until("the replica answers", || {
        persist(&service, "GET", &format!("/posts/{id}/stats/views"))
            .status(200)
            .has(json!({ "value": 1 }));
        statistic(&cluster.nodes[3], "cmdstat_get:calls=") > before
    });
    persist(&service, "GET", &format!("/users/{id}/permissions")).ok();
    assert_eq!(statistic(&cluster.nodes[0], "cmdstat_getex:calls="), 1);
}

#[test]
fn a_write_is_confirmed_on_either_side_of_a_moving_slot() {
    let options = ["--repl-diskless-sync-delay", "0"];
    let mut cluster = cluster_with_a_replica();
    cluster.join(&options, |_| {});
    cluster.wait_until_whole();
    cluster.nodes[4].run(&["CLUSTER", "REPLICATE", &node_id(&cluster.nodes[1])]);
    wait_until_copied(&cluster.nodes[1]);
    let id = (0..).find(|id: &u32| owner(&cluster, &id.to_string()) == 0).unwrap();
    let project = Project::new(&cluster.url());
    project.run(&["migrate"]).ok();
    let service = project.flags(&["--wait-replicas", "1"]).serve();
    let grant = |flag| service.call("PUT", &format!("/users/{id}/permissions/{flag}"));
    grant("read").status(200).has(json!({ "mask": "1" }));

    let moving = SlotMove::begin(&cluster, &id.to_string());
    grant("read").status(200).has(json!({ "mask": "1" }));
    moving.carry(&format!("tb:users/permissions:{{{id}}}"));
    grant("write").status(200).has(json!({ "mask": "3" }));
    assert!(cluster.nodes.iter().all(|node| node.keys("*scratch*").is_empty()));
}

#[test]
fn a_cluster_node_behind_a_plain_url_is_named_as_the_mistake() {
    let cluster = Cluster::start();
    let other = &cluster.nodes[(owner(&cluster, "tb:layouts") + 1) % 3];
    Project::new(&other.url()).run(&["migrate"]).fails_with(&["redis+cluster://"]);
    // On the registry's own node, nothing is redirected, and a scan would find a third of the keys.
    let project = Project::new(&cluster.nodes[owner(&cluster, "tb:layouts")].url());
    project.run(&["migrate"]).fails_with(&["pages/traffic", "redis+cluster://"]);
    project.run(&["forget", "posts/stats"]).fails_with(&["redis+cluster://"]);
}

fn used(client: &Client, id: &str, policy: &str) -> Value {
    client.get(&format!("/ratelimit/{id}/window?policy={policy}")).ok()["windows"][0]["used"].take()
}

#[test]
fn a_multi_check_across_slots_charges_all_or_none_under_contention() {
    let cluster = Cluster::start();
    let config = policy("site", &[(3, 3600)], "") + &policy("user", &[(1000, 3600)], "");
    let project = Project::new(&cluster.url()).config(&config);
    let services = [project.serve(), project.serve()];
    let users = ["ann", "bob", "cy", "di"];
    let mut admitted = [0; 4];
    // A check that passes its look and then loses the race loads the script that gives back, a
    // third beside those that check and read.
    let given_back =
        || cluster.nodes.iter().any(|node| statistic(node, "number_of_cached_scripts:") > 2);
    let mut round = 0;
    until("a charge has been given back", || {
        round += 1;
        let site = format!("site-{round}");
        let statuses = in_parallel(12, 12, |caller| {
            let user = json!({ "id": users[caller % 4], "policy": "user" });
            let checks = json!({ "checks": [user, { "id": site, "policy": "site" }] });
            (caller % 4, services[caller % 2].send("POST", "/ratelimit", checks).status)
        });
        assert!(statuses.iter().all(|(_, status)| matches!(status, 200 | 429)), "{statuses:?}");
        let winners: Vec<_> = statuses.iter().filter(|(_, status)| *status == 200).collect();
        assert_eq!((winners.len(), used(&services[0], &site, "site")), (3, json!(3)));
        winners.iter().for_each(|(user, _)| admitted[*user] += 1);
        round >= 10 && given_back()
    });
    assert_eq!(users.map(|user| used(&services[0], user, "user")), admitted);
}

#[test]
fn a_multi_check_that_one_node_cannot_judge_charges_no_other() {
    let mut cluster = Cluster::start();
    let service = Project::new(&cluster.url()).serve();
    let (ann, bob) = (owner(&cluster, "ann"), owner(&cluster, "bob"));
    assert_ne!(ann, bob);
    cluster.nodes[bob].process.kill();
    let checks = json!({ "checks": [{ "id": "ann" }, { "id": "bob" }] });
    service.send("POST", "/ratelimit", checks).problem(503, "store_unavailable");
    assert_eq!(used(&service, "ann", "default"), 0);
}

#[test]
fn a_refusal_holds_when_another_checks_node_is_down() {
    let mut cluster = Cluster::start();
    let config = policy("default", &[(5, 3600)], "on_store_failure = \"allow\"");
    let project = Project::new(&cluster.url()).config(&config);
    let service = project.serve();
    service.post("/ratelimit/ann?cost=5").ok();
    let bob = owner(&cluster, "bob");
    assert_ne!(owner(&cluster, "ann"), bob);
    cluster.nodes[bob].process.kill();

    let checks = json!({ "checks": [{ "id": "ann" }, { "id": "bob" }] });
    let reply = service.send("POST", "/ratelimit", checks).problem(429, "rate_limited");
    assert_eq!(reply.json["results"][0]["allowed"], false);
    assert_eq!(reply.json["results"][1]["degraded"], true);
}
