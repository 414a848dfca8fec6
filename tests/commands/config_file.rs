use std::os::unix::fs::symlink;

use rustix::process::Signal;
use serde_json::json;

use crate::support::{Client, Project, Redis, policy, token, until};

fn refused(config: &str, words: &[&str]) -> String {
    Project::without_redis().config(config).run(&["check"]).fails_with(words)
}

fn limit(app: &Client) -> serde_json::Value {
    app.get("/ratelimit/a?cost=0").json["limit"].clone()
}

#[test]
fn a_policy_that_cannot_work_is_refused_with_its_name_and_line() {
    let nine: Vec<_> = (1..=9).map(|seconds| (1, seconds)).collect();
    for windows in
        [&[][..], &[(1, 0)], &[(1, 2_678_401)], &[(1, 5), (2, 5)], &[(1 << 32, 5)], &nine]
    {
        refused(&format!("\n{}", policy("login", windows, "")), &["tallybit.toml:3:", "login"]);
    }
    let options = [
        "block_seconds = 0",
        "shadow = \"yes\"",
        "on_store_failure = \"open\"",
        "blok_seconds = 5",
        "gate = { header = \"a b\" }",
        "gate = { header = \"a\", deny_status = 200 }",
        "gate = { header = \"a\", trusted_hops = 1 }",
    ];
    for option in options {
        refused(&policy("login", &[(1, 1)], option), &["tallybit.toml:3:", "login"]);
    }
    refused("\n[policies.login]\n", &["tallybit.toml:2:", "login", "windows"]);
}

#[test]
fn address_prefixes_are_checked_and_shown() {
    let with_addresses = |table| policy("login", &[(1, 1)], &format!("addresses = {table}"));
    let mistakes = [
        ("{ ipv6_prefix = 129 }", "`ipv6_prefix` is 1 to 128, not 129"),
        ("{ ipv6_prefix = -1 }", "`ipv6_prefix` is 1 to 128, not -1"),
        ("{ ipv4_prefix = 0 }", "`ipv4_prefix` is 1 to 32, not 0"),
        ("{ ipv4_prefix = 33 }", "`ipv4_prefix` is 1 to 32, not 33"),
        ("{ ipv6_prefix = \"/64\" }", "ipv6_prefix"),
        ("{ prefix = 64 }", "unknown key `prefix`"),
        ("true", "a table such as { ipv6_prefix = 64 }"),
    ];
    for (table, cause) in mistakes {
        refused(&with_addresses(table), &["tallybit.toml:3:", "login", cause]);
    }
    let project = Project::without_redis().config(&with_addresses("{ ipv4_prefix = 24 }"));
    assert!(project.run(&["check"]).ok().contains("IPv4 /24, IPv6 /64"));
}

#[test]
fn a_bad_token_is_refused_without_showing_what_was_pasted() {
    for line in ["sha256 = \"sesame\"", "secret = \"sesame\"", "sha256 = sesame"] {
        let message = refused(
            &format!("[[tokens]]\nname = \"web\"\n{line}\nscopes = [\"read\"]"),
            &["tallybit.toml:3:"],
        );
        assert!(!message.contains("sesame"), "{message}");
    }
    refused(&token("web", "", &["read"], ""), &["empty token"]);
    refused(&token("web", "s", &["root"], ""), &[":4:", "root"]);
    refused(&token("web", "s", &["limit"], "policies = [\"typo\"]"), &[":5:", "typo"]);
    refused(
        &(token("a", "s", &["read"], "") + &token("b", "s", &["admin"], "")),
        &["same hash as `a`"],
    );
}

#[test]
fn a_reload_keeps_the_hits_and_a_bad_file_changes_nothing() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).config(&policy("default", &[(5, 600)], ""));
    let app = project.serve();
    app.get("/ratelimit/a?cost=5").ok();
    project.write(
        "tallybit.toml",
        policy("default", &[(1_000, 600)], "") + &policy("new", &[(1, 1)], ""),
    );
    app.process.signal(Signal::HUP);
    until("the new limit is in force", || limit(&app) == 1_000);
    app.get("/ratelimit/a").status(200).has(json!({ "remaining": 994 }));
    assert_eq!(app.metric("tallybit_ratelimit_decisions_total", &[("policy", "new")]), Some(0.));

    project.write("tallybit.toml", policy("default", &[(7, 0)], ""));
    until("the file is refused", || app.log().contains("tallybit.toml:2: the policy `default`"));
    assert_eq!((limit(&app), app.metric("tallybit_config_valid", &[])), (json!(1_000), Some(0.)));
}

#[test]
fn a_reload_removes_a_policy_and_resets_no_series() {
    let redis = Redis::start();
    let kept = policy("kept", &[(5, 600)], "");
    let project = Project::new(&redis.url()).config(&(policy("gone", &[(5, 600)], "") + &kept));
    let app = project.serve();
    let decisions = |name| app.metric("tallybit_ratelimit_decisions_total", &[("policy", name)]);
    for name in ["kept", "gone"] {
        app.get(&format!("/ratelimit/a?policy={name}")).ok();
        assert_eq!(decisions(name), Some(1.));
    }
    project.write("tallybit.toml", kept);
    until("the policy is gone", || app.get("/ratelimit/a/window?policy=gone").status == 400);
    app.get("/ratelimit/a?policy=kept").ok();
    assert_eq!([decisions("kept"), decisions("gone")], [Some(2.), Some(1.)]);
}

#[test]
fn a_swapped_symlink_rotates_tokens_but_cannot_remove_the_last() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).flags(&["--config", "current"]);
    let swap = |name: &str, text: String| {
        symlink(project.write(name, text), project.path().join("next")).unwrap();
        std::fs::rename(project.path().join("next"), project.path().join("current")).unwrap();
    };
    swap("one", token("web", "old", &["limit"], ""));
    let app = project.serve();
    let status = |secret| app.with("x-tallybit-token", secret).get("/ratelimit/a?cost=0").status;
    swap("two", token("web", "new", &["limit"], ""));
    until("the new token works", || status("new") == 200);
    swap("three", String::new());
    until("the file is refused", || app.log().contains("last token"));
    assert_eq!([status("old"), status("new")], [401, 200]);
}
