//! What a page of another site can do. To a browser, `localhost` and `127.0.0.1` are two sites.

use serde_json::{Value, json};

use super::Site;

/// Posts from the open page. Gives the status and the `RateLimit-Policy`, or null if CORS hides them.
fn post(site: &Site, url: &str, options: Value) -> Value {
    let script = "return fetch(arguments[0], { method: 'POST', ...arguments[1] }).then(
                      reply => [reply.status, reply.headers.get('RateLimit-Policy')], () => null)";
    site.browser.evaluate(script, json!([url, options]))
}

#[test]
fn a_page_writes_only_if_its_origin_is_allowed() {
    let site = Site::start();
    let origin = format!("http://{}", site.app.address).replace("127.0.0.1", "localhost");
    site.browser.visit(&format!("{origin}/healthz"));

    let like = |address: &str| format!("http://{address}/posts/7/stats/likes:incr");
    post(&site, &like(&site.app.address), json!({ "mode": "no-cors" }));
    site.app.get("/posts/7/stats").status(200).has(json!({ "exists": false }));
    assert_eq!(site.app.metric("tallybit_http_requests_total", &[("status", "403")]), Some(1.0));

    let open = site.project.serve_with(&["--timeout-ms", "20000", "--allow-origin", &origin]);
    let needs_a_preflight = json!({ "headers": { "Idempotency-Key": "once" } });
    assert_eq!(post(&site, &like(&open.address), needs_a_preflight), json!([200, null]));
    site.app.get("/posts/7/stats/likes").status(200).has(json!({ "value": 1 }));
    let hit = post(&site, &format!("http://{}/ratelimit/ann", open.address), json!({}));
    assert!(hit[1].as_str().unwrap().contains("default"), "{hit}");
}

#[test]
fn a_page_whose_name_resolves_to_loopback_neither_writes_nor_reads() {
    let site = Site::start();
    let origin = format!("http://{}", site.app.address).replace("127.0.0.1", "rebound.test");
    site.browser.visit(&format!("{origin}/healthz"));

    assert_eq!(post(&site, "/posts/7/stats/likes:incr", json!({})), json!([403, null]));
    let read = json!({ "body": r#"{"ids": [7]}"# });
    assert_eq!(post(&site, "/posts/stats:batchGet", read), json!([403, null]));
    let like = format!("http://{}/posts/7/stats/likes:incr", site.app.address);
    post(&site, &like, json!({ "mode": "no-cors" }));
    site.app.get("/posts/7/stats").status(200).has(json!({ "exists": false }));
}
