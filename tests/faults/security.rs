//! TLS, ACL users and passwords.

use super::rig::{Certificates, INCREMENT, Sentinel, replica_of, tour};
use crate::support::{Cluster, Project, Redis, free_port, until};

const PASSWORD: &str = "hunter2@:/,";
const ENCODED: &str = "hunter2%40%3A%2F%2C";

/// Creates the user that the manual gives.
fn add_user(redis: &Redis) {
    let manual = include_str!("../../docs/reference/redis.md");
    let (_, rules) = manual.split_once("ACL SETUSER tallybit").unwrap();
    let rules = rules.split_once("```").unwrap().0.replace("PASSWORD", PASSWORD);
    let words = ["ACL", "SETUSER", "tallybit"].into_iter().chain(rules.split_whitespace());
    redis.run(&words.collect::<Vec<_>>());
}

#[track_caller]
fn assert_used_and_never_refused(redis: &Redis) {
    assert!(redis.get::<String>(&["CLIENT", "LIST"]).contains("user=tallybit"));
    assert_eq!(redis.get::<Vec<redis::Value>>(&["ACL", "LOG"]), []);
}

#[test]
fn everything_works_on_a_cluster_over_tls_as_the_manuals_user() {
    let (certificates, ports) = (Certificates::new(), [(); 3].map(|()| free_port().to_string()));
    let options = ports
        .each_ref()
        .map(|port| [certificates.server_options(port), vec!["--tls-cluster", "yes"]].concat());
    let cluster = Cluster::with_each(options.each_ref().map(Vec::as_slice));
    cluster.nodes.iter().for_each(add_user);
    let url = format!("rediss+cluster://tallybit:{ENCODED}@127.0.0.1:{}", ports[0]);
    let _service = tour(Project::new(&url).flags(&certificates.client_flags()));
    cluster.nodes.iter().for_each(assert_used_and_never_refused);
}

#[test]
fn everything_works_behind_sentinel_over_tls_with_a_password_for_each() {
    let (certificates, port, sentinel_port) = (Certificates::new(), free_port(), free_port());
    let primary = Redis::with(&certificates.server_options(&port.to_string()));
    add_user(&primary);
    let sentinel_port = sentinel_port.to_string();
    let options = [certificates.server_options(&sentinel_port), vec!["--tls-replication", "yes"]];
    let _sentinel = Sentinel::with(port, Some("watchword"), &options.concat());
    let url = format!("rediss+sentinel://tallybit:{ENCODED}@127.0.0.1:{sentinel_port}/main/1");
    let project = Project::new(&url).flags(&certificates.client_flags());
    let _service = tour(project.flags(&["--sentinel-password", "watchword"]));
    assert_used_and_never_refused(&primary);
}

#[test]
fn a_cluster_that_announces_addresses_is_trusted_under_the_urls_name() {
    let certificates = Certificates::for_name("DNS:localhost");
    let other_name = certificates.for_another_name("DNS:other.invalid");
    let ports = [(); 3].map(|()| free_port().to_string());
    let options = ports
        .each_ref()
        .map(|port| [certificates.server_options(port), vec!["--tls-cluster", "yes"]].concat());
    let cluster = Cluster::with_each(options.each_ref().map(Vec::as_slice));
    let url = format!("rediss+cluster://localhost:{}", ports[0]);
    let project = Project::new(&url).flags(&certificates.client_flags());
    let service = project.serve();
    for id in 0..12 {
        service.post(&format!("/posts/{id}/stats/views:incr")).ok();
    }
    assert!(cluster.nodes.iter().all(|node| !node.keys("tb:posts/stats:*").is_empty()));

    let export = ["export", "posts/stats"];
    cluster.nodes[1].run(&["CONFIG", "SET", "tls-cert-file", &other_name]);
    project.run(&export).fails_with(&["not valid for name"]);
    let own_address = certificates.for_another_name("IP:127.0.0.1");
    cluster.nodes[1].run(&["CONFIG", "SET", "tls-cert-file", &own_address]);
    project.run(&export).ok();
}

#[test]
fn a_primary_that_a_sentinel_gives_by_address_is_trusted_under_the_urls_name() {
    let certificates = Certificates::for_name("DNS:localhost");
    let port = free_port();
    let _primary = Redis::with(&certificates.server_options(&port.to_string()));
    let sentinel_port = free_port().to_string();
    let options = [certificates.server_options(&sentinel_port), vec!["--tls-replication", "yes"]];
    let _sentinel = Sentinel::with(port, None, &options.concat());
    let url = format!("rediss+sentinel://localhost:{sentinel_port}/main");
    Project::new(&url).flags(&certificates.client_flags()).serve().post(INCREMENT).ok();
}

#[test]
fn the_manuals_user_can_wait_for_a_replica() {
    let primary = Redis::start();
    let _replica = replica_of(&primary);
    add_user(&primary);
    let url = format!("redis://tallybit:{ENCODED}@127.0.0.1:{}", primary.port);
    let service = Project::new(&url).flags(&["--wait-replicas", "1"]).serve();
    service.post(INCREMENT).ok();
    service.call("DELETE", "/events/buy/actors/ann").ok();
    assert_used_and_never_refused(&primary);
}

#[test]
fn a_server_is_trusted_only_under_its_own_authority_and_name() {
    let (certificates, port) = (Certificates::new(), free_port().to_string());
    let options = [certificates.server_options(&port), vec!["--tls-auth-clients", "no"]];
    let _redis = Redis::with(&options.concat());
    let project = |host: &str, certificates: &Certificates| {
        Project::new(&format!("rediss://{host}:{port}"))
            .flags(&["--redis-ca", &certificates.authority])
    };
    project("127.0.0.1", &certificates).serve().post(INCREMENT).ok();
    project("127.0.0.1", &Certificates::new()).run(&["migrate"]).fails_with(&["certificate"]);
    project("localhost", &certificates).run(&["migrate"]).fails_with(&["not valid for name"]);
}

#[test]
fn the_password_is_in_no_log_reply_or_error() {
    let wrong = Redis::with(&["--requirepass", "another"]);
    // Redis quotes the arguments of a command that it does not know.
    let without_hello = Redis::with(&["--rename-command", "HELLO", ""]);
    for (scheme, port) in [
        ("redis", wrong.port),
        ("redis", without_hello.port),
        ("redis", free_port()),
        ("redis+cluster", wrong.port),
    ] {
        let project = Project::new(&format!("{scheme}://default:{ENCODED}@127.0.0.1:{port}"));
        let service = project.spawn(&["--log", "trace"]);
        until("the failure is logged", || service.log().contains("waiting for Redis"));
        let said = [
            service.post("/ratelimit/ann").problem(503, "store_unavailable").text.clone(),
            service.get("/readyz").text,
            service.get("/metrics").text,
            service.log(),
            project.run(&["migrate"]).fails_with(&["Redis cannot be reached"]),
        ];
        assert!(said.iter().all(|text| !text.contains("hunter2")), "{said:#?}");
    }
}

#[test]
fn a_bad_url_is_explained_without_being_quoted() {
    for (url, cause) in [
        ("http://:hunter2@127.0.0.1", "starts with redis://"),
        ("redis://:hunter2@127.0.0.1:port", "not valid"),
        ("redis://:hunter2/x@127.0.0.1", "percent-encode"),
        ("redis+cluster://:hunter2@127.0.0.1:1/2", "only database 0"),
        ("redis+sentinel://:hunter2@127.0.0.1:1", "the primary's name"),
    ] {
        let error = Project::new(url).run(&["migrate"]).fails_with(&[cause]);
        assert!(!error.contains("hunter2"), "{error}");
    }
}
