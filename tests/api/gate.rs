use super::with_config;
use crate::support::{Client, Project, policy};

fn gated(gate: &str) -> String {
    policy("edge", &[(1, 600)], &format!("hash_ids = false\ngate = {{ {gate} }}"))
}

/// Whether each request, sent in turn, finds quota left.
fn passes<const N: usize>(clients: [Client; N]) -> [bool; N] {
    clients.map(|client| client.get("/gate/edge").status == 200)
}

#[test]
fn any_method_path_query_and_body_is_one_hit() {
    let (app, _redis, _project) = with_config(&policy(
        "edge",
        &[(4, 600)],
        "hash_ids = false\ngate = { header = \"X-Api-Key\", deny_status = 403 }",
    ));
    let client = app.with("x-api-key", "sesame");
    for (method, path) in [
        ("GET", "/gate/edge/"),
        ("HEAD", "/gate/edge?cost=0"),
        ("DELETE", "/gate/edge/a//%zz?policy=x"),
    ] {
        assert_eq!(client.call(method, path).status, 200, "{method} {path}");
    }
    client.send("POST", "/gate/edge", "not JSON").ok();
    let refused = client.get("/gate/edge").problem(403, "rate_limited");
    assert!(refused.header("retry-after").is_some() && refused.header("ratelimit").is_some());
    assert!(!refused.text.contains("sesame"));
    app.get("/ratelimit/sesame?policy=edge").problem(429, "rate_limited");
}

#[test]
fn only_the_trusted_end_of_x_forwarded_for_counts() {
    let (app, _redis, _project) =
        with_config(&gated("header = \"x-forwarded-for\", trusted_hops = 1"));
    let from = |list| app.with("x-forwarded-for", list);
    let clients = [
        from("made-up, 192.0.2.1, 192.0.2.200"),
        from("other,192.0.2.1:4711 ,192.0.2.201"),
        from("192.0.2.1").with("x-forwarded-for", "192.0.2.200"),
        from("192.0.2.2, 192.0.2.200"),
    ];
    assert_eq!(passes(clients), [true, false, false, true]);
}

#[test]
fn requests_without_one_clear_id_share_a_quota() {
    let (app, _redis, _project) = with_config(&gated("header = \"x-api-key\""));
    let key = |value| app.with("x-api-key", value);
    assert_eq!(
        passes([app.clone(), key(""), key("a").with("x-api-key", "b"), key("a")]),
        [true, false, false, true]
    );
}

#[test]
fn an_overlong_value_is_hashed_whole() {
    let (app, redis, _project) = with_config(&gated("header = \"x-api-key\""));
    let key = |end| app.with("x-api-key", &format!("{}{end}", "k".repeat(4_000)));
    assert_eq!(passes([key('a'), key('a'), key('b')]), [true, false, true]);
    assert!(redis.keys("*").iter().all(|key| key.len() < 64));
}

#[test]
fn a_policy_without_a_gate_is_not_found() {
    let (app, _redis, _project) = with_config("");
    app.get("/gate/default").problem(404, "unknown_policy").naming("no `gate`");
    app.get("/gate/nope/x").problem(404, "unknown_policy");
}

#[test]
fn a_gate_that_may_read_secrets_has_to_say_whether_to_hash_them() {
    let check = |lines: &str| {
        Project::without_redis().config(&policy("edge", &[(1, 60)], lines)).run(&["check"])
    };
    for header in ["x-api-key", "Authorization", "cookie"] {
        let gate = format!("gate = {{ header = {header:?} }}");
        check(&gate).fails_with(&["tallybit.toml:3", "may hold secrets", "`hash_ids = true`"]);
        check(&format!("{gate}\naddresses = {{}}")).fails_with(&["hash_ids"]);
        check(&format!("{gate}\nhash_ids = false")).ok();
    }
    for header in ["x-forwarded-for", "X-Real-IP"] {
        check(&format!("gate = {{ header = {header:?} }}")).ok();
    }
}
