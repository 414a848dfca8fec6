use serde_json::json;

use super::with_config;
use crate::support::{policy, token};

const SCOPES: [&str; 4] = ["read", "write", "limit", "admin"];

fn gate() -> String {
    policy("edge", &[(99, 60)], "gate = { header = \"authorization\" }")
}

fn scope_of(method: &str, path: &str) -> Option<&'static str> {
    let is_query = path.ends_with(":batchGet")
        || path.ends_with(":batchHistory")
        || path.starts_with("/audiences");
    Some(match (method, path) {
        (_, "/healthz" | "/readyz" | "/metrics") => return None,
        (_, "/ratelimit" | "/ratelimit/{id}" | "/ratelimit/{id}/refund" | "/gate/{policy}") => {
            "limit"
        }
        (_, "/ratelimit/{id}/charge" | "/json") => "limit",
        _ if path.starts_with("/_/reservations") => "limit",
        _ if method == "GET" || is_query => "read",
        ("DELETE", "/posts/{id}/stats" | "/games/{id}/heroes" | "/pages/{id}/traffic")
        | (_, "/ratelimit/{id}/override") => "admin",
        _ if path.starts_with("/users") => "admin",
        _ => "write",
    })
}

#[test]
fn every_documented_route_takes_its_own_scope_and_no_other() {
    let tokens: String =
        SCOPES.iter().map(|scope| token(scope, &format!("secret-{scope}"), &[scope], "")).collect();
    let (app, _redis, _project) = with_config(&(gate() + &tokens));
    let document = app.get("/openapi.json").ok();
    for (template, item) in document["paths"].as_object().unwrap() {
        let path = template.replace("{policy}", "edge").replace(['{', '}'], "");
        for method in item.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            let needed = scope_of(&method, template);
            assert_eq!(app.call(&method, &path).status == 401, needed.is_some(), "{method} {path}");
            for held in SCOPES {
                let status = app
                    .with("x-tallybit-token", &format!("secret-{held}"))
                    .call(&method, &path)
                    .status;
                assert_ne!(status, 401);
                let admin_resets =
                    held == "admin" && method == "DELETE" && template == "/ratelimit/{id}";
                assert_eq!(
                    status == 403,
                    needed.is_some_and(|needed| needed != held) && !admin_resets,
                    "{method} {path} with {held}"
                );
            }
        }
    }
    assert_eq!(app.get("/docs").status, 200);
    assert!(!app.log().contains("secret"));
}

#[test]
fn the_gate_leaves_authorization_to_the_proxied_client() {
    let (app, _redis, _project) =
        with_config(&(gate() + &token("proxy", "sesame", &["limit"], "")));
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
    let (service, redis, _project) =
        with_config(&(gate() + &token("web", "sesame", &SCOPES, only)));
    let app = service.with("x-tallybit-token", "sesame");
    app.post("/games/1/heroes/hp.0:incr").problem(403, "forbidden").naming("games/heroes");
    app.get("/capped?layout=games/heroes").problem(403, "forbidden");
    app.get("/ratelimit/a").problem(403, "forbidden").naming("default");
    app.send(
        "POST",
        "/ratelimit",
        json!({ "checks": [{ "id": 1, "policy": "edge" }, { "id": 1 }] }),
    )
    .problem(403, "forbidden");
    assert_eq!(redis.keys("*{*"), [""; 0]);
    app.post("/posts/1/stats/likes:incr").ok();
    assert_eq!(app.get("/layouts").ok()["layouts"].as_array().unwrap().len(), 1);
}
