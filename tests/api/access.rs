//! What each kind of token may do.

use serde_json::{Value, json};

use super::with_config;
use crate::support::{Client, Project, Redis, policy, token};

const SCOPES: [&str; 5] = ["counts", "read", "write", "limit", "admin"];
const METHODS: [&str; 5] = ["GET", "POST", "PUT", "PATCH", "DELETE"];

/// A unit test in `src/server/router.rs` shows that the router has only these beside those of the
/// OpenAPI document.
const NOT_IN_THE_DOCUMENT: [(&str, Needs); 11] = [
    ("/", Needs::Nothing),
    ("/_/console", Needs::Nothing),
    ("/_/console/", Needs::Nothing),
    ("/_/console/main.js", Needs::Nothing),
    ("/_/console/manual/runbooks.md", Needs::Nothing),
    ("/docs", Needs::Nothing),
    ("/docs/", Needs::Nothing),
    ("/docs/index.css", Needs::Nothing),
    ("/gate/default/", Needs::Scope(&["limit"], Data::Policy)),
    ("/gate/default/any/path", Needs::Scope(&["limit"], Data::Policy)),
    ("/openapi.json", Needs::Nothing),
];

#[derive(Clone, Copy, PartialEq)]
enum Needs {
    Nothing,
    AnyToken,
    /// One of these scopes, on a token that reaches the data.
    Scope(&'static [&'static str], Data),
}

#[derive(Clone, Copy, PartialEq)]
enum Data {
    Layout,
    Policy,
    Audiences,
    /// The reply has only what the token reaches.
    Filtered,
}

/// A token's lines on what it reaches, and which of the routes' data that is.
const REACHES: [(&str, &[Data]); 7] = [
    ("", &[Data::Layout, Data::Policy, Data::Audiences]),
    ("audiences = false", &[Data::Layout, Data::Policy]),
    (r#"layouts = ["*"]"#, &[Data::Layout]),
    (r#"policies = ["*"]"#, &[Data::Policy]),
    ("layouts = []\naudiences = true", &[Data::Audiences]),
    (r#"layouts = ["other/tenant"]"#, &[]),
    (r#"policies = ["other"]"#, &[]),
];

/// A new route fails the test until it has a line here.
fn needs(method: &str, template: &str) -> Needs {
    use Data::{Audiences, Filtered, Layout, Policy};
    let any_layout = ["posts", "games", "pages"].iter().zip(["stats", "heroes", "traffic"]);
    let template = any_layout.fold(template.to_owned(), |path, (first, second)| {
        path.replace(first, "c").replace(second, "r")
    });
    let (scopes, data): (&[_], _) = match (method, template.as_str()) {
        (_, "/healthz" | "/readyz" | "/metrics") => return Needs::Nothing,
        (_, "/_/token") => return Needs::AnyToken,
        (_, "/layouts" | "/capped" | "/_/policies" | "/_/throttled" | "/_/overrides") => {
            (&["read"], Filtered)
        }

        ("GET", "/c/{id}/r" | "/c/{id}/r/{field}" | "/c/{id}/r:history" | "/c/r:top")
        | ("POST", "/c/r:batchGet" | "/c/r:batchHistory") => (&["counts", "read"], Layout),
        ("GET", "/c/r:list" | "/c/{id}/r/{field}/actors")
        | ("GET", "/c/{id}/r/{field}/actors/{actor}") => (&["read"], Layout),
        ("POST", "/c/{id}/r/{field}:incr" | "/c/{id}/r/{field}:decr" | "/c/r:batchUpdate")
        | ("PUT", "/c/{id}/r/{field}")
        | ("PATCH", "/c/{id}/r")
        | (_, "/c/{id}/r/{field}/actors/{actor}") => (&["write"], Layout),
        ("DELETE", "/c/{id}/r") => (&["admin"], Layout),

        ("GET" | "POST", mask) if mask.contains("/permissions") => (&["read"], Layout),
        (_, mask) if mask.contains("/permissions") => (&["admin"], Layout),

        ("DELETE", "/ratelimit/{id}") | (_, "/ratelimit/{id}/refund") => {
            (&["limit", "admin"], Policy)
        }
        ("GET", "/ratelimit/{id}/window" | "/ratelimit/{id}/override" | "/ratelimit/{id}/plan")
        | (_, "/_/usage") => (&["read"], Policy),
        (_, "/ratelimit/{id}/override" | "/ratelimit/{id}/plan") => (&["admin"], Policy),
        (_, "/ratelimit" | "/ratelimit/{id}" | "/gate/{policy}" | "/json")
        | (_, "/ratelimit/{id}/charge" | "/_/reservations")
        | (_, "/_/reservations/{reservation}/settle" | "/_/reservations/{reservation}/renew") => {
            (&["limit"], Policy)
        }

        ("GET", "/events/{event}/actors/{actor}") => (&["read"], Audiences),
        (_, "/events/{event}/actors/{actor}" | "/events:batchMark") => (&["write"], Audiences),
        ("POST", question) if question.starts_with("/audiences:") => (&["read"], Audiences),
        _ => panic!("nothing says who may {method} {template}"),
    };
    Needs::Scope(scopes, data)
}

/// Enough of a body for the request to reach the check of its policy.
fn body(method: &str, template: &str) -> Value {
    match (method, template) {
        (_, "/ratelimit" | "/_/reservations") => json!({ "checks": [{ "id": 1 }] }),
        (_, "/json") => json!({ "domain": "shop", "descriptors": [{}] }),
        ("PUT", "/ratelimit/{id}/override") => json!({ "limits": [99_999] }),
        _ => json!({}),
    }
}

#[test]
fn every_route_takes_the_tokens_that_it_should_and_no_other() {
    let secret = |scope, reach| format!("secret-{scope}-{reach}");
    let mut config = policy("default", &[(99_999, 60)], "gate = { header = \"x-forwarded-for\" }");
    config += &policy("other", &[(1, 60)], "");
    for scope in SCOPES {
        for (number, (lines, _)) in REACHES.iter().enumerate() {
            config += &token(&format!("{scope}-{number}"), &secret(scope, number), &[scope], lines);
        }
    }
    let redis = Redis::start();
    let project = Project::new(&redis.url()).config(&config);
    std::fs::create_dir(project.path().join("rules")).unwrap();
    let app = project.serve_with(&["--timeout-ms", "20000", "--envoy-rules", "rules"]);
    let holding = |scope, reach| app.with("x-tallybit-token", &secret(scope, reach));
    let held = holding("limit", 0).reserve(&[json!({ "id": 1 })], 600).held();

    let walk = |method: &str, path: &str, body: Value, needs: Needs| {
        let send = |client: &Client| client.send(method, path, &body).status;
        assert_eq!(send(&app) == 401, needs != Needs::Nothing, "{method} {path} without a token");
        for scope in SCOPES {
            for (number, (lines, reached)) in REACHES.iter().enumerate() {
                let is_allowed = match needs {
                    Needs::Nothing | Needs::AnyToken => true,
                    Needs::Scope(scopes, data) => {
                        scopes.contains(&scope)
                            && (data == Data::Filtered || reached.contains(&data))
                    }
                };
                let status = send(&holding(scope, number));
                let refusal = (!is_allowed).then_some(403);
                let found = Some(status).filter(|status| matches!(status, 401 | 403));
                assert_eq!(found, refusal, "{method} {path} with {scope} and {lines:?}");
            }
        }
    };

    let document = app.get("/openapi.json").ok();
    for (template, item) in document["paths"].as_object().unwrap() {
        let path = template.replace("{policy}", "default").replace("{reservation}", &held.0);
        let path = path.replace(['{', '}'], "");
        for method in METHODS {
            if item.get(method.to_lowercase()).is_some() || template == "/gate/{policy}" {
                walk(method, &path, body(method, template), needs(method, template));
            } else {
                assert_eq!(holding("admin", 0).call(method, &path).status, 405, "{method} {path}");
            }
        }
    }
    for (path, needs) in NOT_IN_THE_DOCUMENT {
        walk("GET", path, json!({}), needs);
    }
    assert!(!app.log().contains("secret-"));
}

#[test]
fn the_gate_leaves_authorization_to_the_proxied_client() {
    let gate =
        policy("edge", &[(99, 60)], "hash_ids = true\ngate = { header = \"authorization\" }");
    let (app, _redis, _project) = with_config(&(gate + &token("proxy", "sesame", &["limit"], "")));
    app.with("authorization", "bEaReR  sesame").get("/ratelimit/a").ok();
    let refused = app
        .with("authorization", "Bearer sesame")
        .get("/gate/edge")
        .problem(401, "unauthenticated");
    assert_eq!(
        (refused.header("retry-after"), refused.header("www-authenticate")),
        (None, Some("Bearer"))
    );
    app.with("authorization", "Bearer theirs")
        .with("x-tallybit-token", "sesame")
        .get("/gate/edge")
        .ok();
    assert!(
        !app.with("authorization", "Bearer wrong")
            .get("/ratelimit/a")
            .problem(401, "unauthenticated")
            .text
            .contains("wrong")
    );
}

#[test]
fn a_token_can_be_kept_to_some_layouts_and_policies() {
    let only = "layouts = [\"posts/stats\"]\npolicies = [\"edge\"]";
    let config = policy("edge", &[(99, 60)], "") + &token("web", "sesame", &SCOPES, only);
    let (service, redis, _project) = with_config(&config);
    let app = service.with("x-tallybit-token", "sesame");
    app.post("/games/1/heroes/hp.0:incr").problem(403, "forbidden").naming("games/heroes");
    app.get("/capped?layout=games/heroes").problem(403, "forbidden");
    app.get("/ratelimit/a").problem(403, "forbidden").naming("default");
    app.call("PUT", "/events/view/actors/ann").problem(403, "forbidden").naming("audiences = true");
    let checks = json!({ "checks": [{ "id": 1, "policy": "edge" }, { "id": 1 }] });
    app.send("POST", "/ratelimit", checks).problem(403, "forbidden");
    assert_eq!(redis.keys("*{*"), [""; 0]);
    app.post("/posts/1/stats/likes:incr").ok();
    assert_eq!(app.get("/layouts").ok()["layouts"].as_array().unwrap().len(), 1);
}

#[test]
fn the_lists_for_operators_have_only_what_a_token_reaches() {
    let config =
        token("all", "all", &SCOPES, "") + &token("none", "none", &["read"], "layouts = []");
    let (app, _redis, _project) = with_config(&config);
    let [all, none] = ["all", "none"].map(|secret| app.with("x-tallybit-token", secret));
    all.post("/games/1/heroes/hp.0:incr?by=99999").ok();
    all.send("PUT", "/ratelimit/a/override", json!({ "limits": [0] })).ok();
    all.get("/ratelimit/a").status(429);

    for path in ["/layouts", "/capped", "/_/policies", "/_/throttled", "/_/overrides"] {
        let member = path.rsplit('/').next().unwrap();
        assert_ne!(all.get(path).ok()[member], json!([]), "{path}");
        assert_eq!(none.get(path).ok()[member], json!([]), "{path}");
    }
}

#[test]
fn a_counts_token_cannot_ask_who_acted() {
    let (app, _redis, _project) = with_config(&token("page", "public", &["counts"], ""));
    let page = app.with("x-tallybit-token", "public");
    page.send("POST", "/posts/stats:batchGet", json!({ "ids": [1] })).ok();
    page.send("POST", "/posts/stats:batchGet", json!({ "ids": [1], "actor": "ann" }))
        .problem(403, "forbidden")
        .naming("`actor` needs the scope `read`");
}

#[test]
fn only_an_admin_resets_or_refunds_a_period() {
    crate::support::day(0);
    let quota = "[policies.quota]\nwindows = [{ limit = 9, seconds = 60 }, { limit = 9, period = \"day\" }]\n";
    let tokens = token("edge", "edge", &["limit"], "") + &token("boss", "boss", &["admin"], "");
    let (app, _redis, _project) = with_config(&format!("{quota}{tokens}"));
    let [edge, boss] = ["edge", "boss"].map(|secret| app.with("x-tallybit-token", secret));
    let id = "/ratelimit/a?policy=quota";
    edge.get(&format!("{id}&cost=9")).ok();

    edge.call("DELETE", id).problem(403, "forbidden").naming("`admin`");
    let refund = "/ratelimit/a/refund?policy=quota&cost=2";
    edge.post(refund).problem(403, "forbidden").naming("`admin`");
    edge.get(id).status(429);
    boss.post(refund).ok();
    edge.get(id).status(200).has(json!({ "remaining": 1 }));
    boss.call("DELETE", id).ok();
    edge.get(id).status(200).has(json!({ "remaining": 8 }));

    // A gateway can still give back what it has reserved.
    let checks = json!({ "checks": [{ "id": "a", "policy": "quota", "cost": 5 }] });
    let held = edge.send("POST", "/_/reservations", checks).ok();
    let settle = format!("/_/reservations/{}/settle", held["reservation"].as_str().unwrap());
    edge.send("POST", &settle, json!({ "costs": [0] })).ok();
    edge.get(id).status(200).has(json!({ "remaining": 7 }));
}

#[test]
fn a_caller_can_ask_what_their_token_may_do() {
    let (app, _redis, _project) =
        with_config(&token("web", "sesame", &["counts"], "layouts = [\"posts/stats\"]"));
    assert_eq!(
        app.with("x-tallybit-token", "sesame").get("/_/token").ok(),
        json!({ "name": "web", "scopes": ["counts"], "layouts": ["posts/stats"], "policies": [], "audiences": false })
    );
    let (open, _redis) = super::built_in();
    assert_eq!(
        open.get("/_/token").ok(),
        json!({ "name": null, "scopes": SCOPES, "layouts": ["*"], "policies": ["*"], "audiences": true })
    );
}
