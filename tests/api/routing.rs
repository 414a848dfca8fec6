//! Requests that no route takes, and paths that are spelled oddly.

use serde_json::json;

use super::built_in;
use crate::support::Project;

#[test]
fn no_path_under_an_underscore_is_taken_for_a_layouts() {
    let (app, redis) = built_in();
    let project = Project::new(&redis.url());
    drop(redis);
    let without_layouts = project.spawn(&[]);
    without_layouts.get("/posts/1/stats").problem(503, "store_unavailable");

    for path in ["/_/", "/_/1/stats", "/_/1/stats/likes:incr", "/_/stats:batchGet"] {
        app.get(path).problem(404, "not_found").naming("/docs lists them");
        without_layouts.get(path).problem(404, "not_found").naming("/docs lists them");
    }
}

#[test]
fn a_wrong_method_is_told_the_right_ones() {
    let (app, _redis) = built_in();
    for (method, path, allowed) in [
        ("PUT", "/ratelimit/a", "GET,HEAD,POST,DELETE"),
        ("GET", "/audiences:count", "POST"),
        ("GET", "/posts/1/stats/likes:incr", "POST"),
        ("POST", "/posts/1/stats", "GET,HEAD,PATCH,DELETE"),
        ("POST", "/users/1/permissions", "GET,HEAD,PATCH,PUT,DELETE"),
    ] {
        let reply = app.call(method, path).problem(405, "method_not_allowed");
        assert_eq!(reply.header("allow"), Some(allowed), "{method} {path}");
    }
}

#[test]
fn a_colon_may_be_encoded_before_a_verb_and_plain_in_an_id() {
    let (app, _redis) = built_in();
    app.post("/posts/a:b/stats/likes%3Aincr").status(200).has(json!({ "id": "a:b", "value": 1 }));
    app.call("PUT", "/posts/a:b/stats/likes/actors/c:incr").status(200).has(json!({ "value": 2 }));
    app.post("/posts/a:b/stats/likes:double").problem(404, "not_found");
}

#[test]
fn every_verb_may_follow_an_encoded_colon() {
    let (app, _redis) = built_in();
    let document = app.get("/openapi.json").ok();
    let paths = document["paths"].as_object().unwrap();
    for (template, methods) in paths.iter().filter(|(template, _)| template.contains(':')) {
        let path = template.replace("{id}", "1").replace("{field}", "none");
        let method = methods.as_object().unwrap().keys().next().unwrap().to_uppercase();
        let plain = app.call(&method, &path);
        assert_ne!(plain.json["code"], "not_found", "{path}");
        for colon in ["%3A", "%3a"] {
            let encoded = app.call(&method, &path.replace(':', colon));
            assert_eq!(encoded.text, plain.text, "{path}");
        }
    }
}

#[test]
fn an_encoded_letter_is_that_letter_and_a_verb_cannot_stand_for_a_path() {
    let (app, _redis) = built_in();
    app.post("/posts/7/stats/l%69kes:%69ncr").status(200).has(json!({ "value": 1 }));
    app.get("/posts/7/st%61ts").status(200).has(json!({ "exists": true }));
    app.post("/audiences%3Ac%6Funt").problem(400, "invalid_request").naming("`of`");
    for path in ["/posts/stats:7%2F", "/posts/7/stats:likes%2F", "/posts/7/stats:", "/_record/7/"] {
        app.get(path).problem(404, "not_found");
    }
}

#[test]
fn only_static_files_may_be_cached() {
    let (app, _redis) = built_in();
    for path in [
        "/posts/1/stats",
        "/posts/1/stats/likes",
        "/users/1/permissions",
        "/users/1/permissions:check?all=read",
        "/events/buy/actors/ann",
        "/ratelimit/ann/override",
        "/layouts",
        "/capped",
        "/openapi.json",
        "/docs/none.js",
    ] {
        assert_eq!(app.get(path).header("cache-control"), Some("no-store"), "{path}");
    }
    assert_eq!(app.get("/docs/swagger-ui.css").header("cache-control"), None);
}
