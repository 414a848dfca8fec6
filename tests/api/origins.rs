//! CORS, and the guard against pages of other sites.

use serde_json::json;

use super::built_in;
use crate::support::{Client, Project, Redis, policy, token};

const APP: &str = "https://app.example";

fn from_page(app: &Client, origin: &str) -> Client {
    app.with("origin", origin).with("sec-fetch-site", "cross-site")
}

#[test]
fn no_write_from_another_site_reaches_a_tokenless_instance() {
    let (app, redis) = built_in();
    let page = from_page(&app, APP);
    let keys_before = redis.keys("*");
    for (method, path) in [
        ("POST", "/posts/7/stats/likes:incr"),
        ("PATCH", "/posts/7/stats"),
        ("DELETE", "/posts/7/stats"),
        ("POST", "/posts/stats:batchUpdate"),
        ("PUT", "/posts/7/stats/likes/actors/ann"),
        ("PUT", "/users/7/permissions/admin"),
        ("POST", "/events:batchMark"),
        ("DELETE", "/ratelimit/ann"),
        ("PUT", "/ratelimit/ann/override"),
        ("POST", "/ratelimit/ann/charge?cost=1"),
        ("POST", "/ratelimit/ann/refund?cost=1"),
        ("POST", "/_/reservations"),
    ] {
        page.call(method, path).problem(403, "forbidden").naming("--allow-origin");
    }
    assert_eq!(redis.keys("*"), keys_before);

    assert_eq!(page.get("/posts/7/stats").header("access-control-allow-origin"), None);
    page.get("/ratelimit/ann").status(200).has(json!({ "allowed": true }));
    app.with("sec-fetch-site", "same-origin").post("/posts/7/stats/likes:incr").ok();
}

#[test]
fn a_write_needs_the_services_own_origin_or_an_allowed_one() {
    let redis = Redis::start();
    let app =
        Project::new(&redis.url()).serve_with(&["--timeout-ms", "20000", "--allow-origin", APP]);
    let like = |origin: &str| app.with("origin", origin).post("/posts/7/stats/likes:incr");
    for origin in ["http://127.0.0.1:1", "http://127.0.0.1", "http://page.example", "null"] {
        like(origin).problem(403, "forbidden").naming("--allow-origin");
    }
    like(APP).ok();
    like(&format!("http://{}", app.address)).status(200).has(json!({ "value": 2 }));
}

#[test]
fn a_name_that_another_site_could_point_here_is_refused() {
    let redis = Redis::start();
    let gated = policy("edge", &[(5, 60)], "gate = { header = \"x-forwarded-for\" }");
    let project = Project::new(&redis.url()).config(&gated);
    let app = project.serve_with(&["--timeout-ms", "20000", "--allow-host", "Tally.test"]);

    let rebound = app.with("host", "rebound.example:8080");
    for path in
        ["/posts/7/stats", "/layouts", "/metrics", "/openapi.json", "/_/console/", "/", "/no"]
    {
        rebound.get(path).problem(403, "forbidden").naming("--allow-host rebound.example ");
    }
    for path in ["/healthz", "/readyz", "/ratelimit/ann", "/gate/edge"] {
        rebound.get(path).ok();
    }
    for host in
        ["localhost.example", "127.0.0.1.example", "a.tally.test", "a.notlocalhost", "a b.c"]
    {
        app.with("host", host).get("/layouts").problem(403, "forbidden");
    }
    for host in ["tallybit:80", "LOCALHOST.", "a.localhost:1", "10.0.0.1", "[::1]", "tally.TEST:8"]
    {
        app.with("host", host).get("/layouts").ok();
    }
    let open = project.serve_with(&["--timeout-ms", "20000", "--allow-anonymous"]);
    open.with("host", "rebound.example").get("/layouts").ok();
}

#[test]
fn the_guard_leaves_the_gate_and_instances_that_do_not_rely_on_loopback() {
    let redis = Redis::start();
    let like = |app: &Client| from_page(app, APP).post("/posts/7/stats/likes:incr").ok();
    let gated = Project::new(&redis.url()).config(&policy(
        "edge",
        &[(5, 60)],
        "hash_ids = true\ngate = { header = \"X-Api-Key\" }",
    ));
    from_page(&gated.serve(), APP).with("x-api-key", "ann").post("/gate/edge").ok();
    like(&gated.serve_with(&["--timeout-ms", "20000", "--allow-anonymous"]));

    let with_token = Project::new(&redis.url()).config(&token("app", "secret", &["write"], ""));
    assert_eq!(like(&with_token.serve().with("authorization", "Bearer secret"))["value"], 2);
}

#[test]
fn only_an_allowed_origin_gets_cors_and_its_preflight_needs_no_token() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).config(&token("app", "secret", &["write"], ""));
    let app = project.serve_with(&["--allow-origin", "HTTPS://App.example:443/"]);
    let preflight = |origin| {
        let page = from_page(&app, origin).with("access-control-request-method", "POST");
        page.call("OPTIONS", "/posts/7/stats/likes:incr")
    };

    let allowed = preflight(APP);
    assert_eq!((allowed.status, allowed.header("access-control-allow-origin")), (200, Some(APP)));
    assert!(allowed.header("access-control-allow-headers").unwrap().contains("authorization"));
    for origin in ["https://app.example.org", "http://app.example", "null"] {
        let refused = preflight(origin);
        assert_eq!(refused.header("access-control-allow-origin"), None, "{origin}");
        assert_eq!(refused.header("vary"), Some("origin"));
    }

    let refusal = from_page(&app, APP).get("/posts/7/stats").problem(401, "unauthenticated");
    assert_eq!(refusal.header("access-control-allow-origin"), Some(APP));
    assert!(refusal.header("access-control-expose-headers").unwrap().contains("retry-after"));
}

#[test]
fn a_flag_that_is_no_origin_is_refused() {
    for text in ["*", "app.example", "https://*.example", "https://app.example/path"] {
        Project::without_redis()
            .run(&["serve", "--allow-origin", text])
            .fails_with(&["an origin is a scheme, a host and any port"]);
    }
}

#[test]
fn the_consoles_files_need_no_token_and_allow_no_other_source() {
    let redis = Redis::start();
    let project = Project::new(&redis.url()).config(&token("app", "secret", &["read"], ""));
    let app = project.serve();
    let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/console/src")).unwrap();
    let names = folder.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    for name in names {
        let reply = app.get(&format!("/_/console/{name}"));
        let policy = reply.header("content-security-policy").unwrap_or_else(|| panic!("{name}"));
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
    }
    for path in ["/", "/_/console"] {
        assert!(app.get(path).text.contains("<main>"));
    }
    assert!(app.log().contains(&format!("http://{}/_/console/", app.address)));
    app.get("/_/console/..%2FCargo.toml").problem(404, "not_found");
}
