use serde_json::json;

use super::built_in;

const LIKE: &str = "/posts/1/stats/likes:incr";

#[test]
fn a_request_that_could_be_misread_is_refused_by_name() {
    let (app, redis) = built_in();
    let cases = [
        ("POST", LIKE, r#"{"delta": 5}"#, "delta"),
        ("POST", LIKE, r#"{"by": 1, "by": 2}"#, "by"),
        ("POST", LIKE, r#"{"by": 1.5}"#, "by"),
        ("POST", LIKE, r#"{"by": null}"#, "by"),
        ("POST", LIKE, r#"{"by": true}"#, "by"),
        ("POST", LIKE, r#"{"by": "1,000"}"#, "1,000"),
        ("POST", LIKE, r#"{"by": 9223372036854775808}"#, "64-bit"),
        ("POST", LIKE, r#"{"by": -9223372036854775809}"#, "64-bit"),
        ("POST", LIKE, r#"{"at": "2030-01-01T00:00:00"}"#, "RFC 3339"),
        ("POST", LIKE, r#"{"by": 1} {"by": 2}"#, "trailing"),
        ("POST", LIKE, "[5]", "object"),
        ("POST", LIKE, "5", "object"),
        ("POST", LIKE, "by=5", "body"),
        ("POST", "/posts/1/stats/likes:incr?delta=5", "", "delta"),
        ("POST", "/posts/1/stats/likes:incr?by=1&by=2", "", "by"),
        ("POST", "/posts/1/stats/likes:incr?by=", "", "by"),
        ("POST", "/posts/1/stats/likes:incr?by=1", r#"{"by": 1}"#, "both"),
        ("POST", "/posts/1/stats/likes:incr?int64=yes", "", "int64"),
        ("PUT", "/posts/1/stats/likes", "", "value"),
        ("PATCH", "/posts/1/stats", "{}", "nothing to change"),
        ("PATCH", "/posts/1/stats", r#"{"incr": {"likes": 1, "likes": 2}}"#, "likes"),
        ("PATCH", "/posts/1/stats", r#"{"incr": {"likes": 1}, "set": {"likes": 2}}"#, "likes"),
        ("PATCH", "/posts/1/stats", r#"{"incr": {"likes": "x"}}"#, "incr.likes"),
        ("DELETE", "/posts/1/stats", r#"{"field": "likes"}"#, "field"),
        ("POST", "/posts/stats:batchGet", r#"{"ids": [1, 1.2e17]}"#, "ids[1]"),
        ("POST", "/posts//stats/likes:incr", "", "empty"),
        ("POST", "/posts/%2E%2E/stats/likes:incr", "", "`..`"),
        ("POST", "/posts/a%0Ab/stats/likes:incr", "", "control"),
        ("POST", "/posts/%FF/stats/likes:incr", "", "UTF-8"),
        ("POST", "/posts/100%/stats/likes:incr", "", "%25"),
    ];
    for (method, path, body, cause) in cases {
        app.send(method, path, body).problem(400, "invalid_request").naming(cause);
    }
    app.post(&LIKE.replace('1', &"x".repeat(201)))
        .problem(400, "invalid_request")
        .naming("200 bytes");
    assert_eq!(redis.keys("*{*"), [""; 0]);
}

#[test]
fn an_unknown_name_is_a_404_in_the_path_and_a_400_elsewhere() {
    let (app, _redis) = built_in();
    app.post("/posts/1/stats/lieks:incr").problem(404, "unknown_field").naming("lieks");
    app.send("PATCH", "/posts/1/stats", json!({ "incr": { "lieks": 1 } }))
        .problem(400, "unknown_field");
    for path in [
        "/nothing",
        "/posts/1/stuff",
        "/posts/1/stats/likes:bump",
        "/ratelimit/a/b/c",
        "/docs/none",
        "/a/b/c/d/e/f/g",
    ] {
        app.get(path).problem(404, "not_found");
    }
}

#[test]
fn a_wrong_method_is_told_the_right_ones() {
    let (app, _redis) = built_in();
    let allowed = |method, path| {
        app.call(method, path)
            .problem(405, "method_not_allowed")
            .header("allow")
            .unwrap()
            .to_owned()
    };
    assert_eq!(allowed("GET", LIKE), "POST");
    assert_eq!(allowed("POST", "/posts/1/stats"), "GET,HEAD,PATCH,DELETE");
    assert_eq!(allowed("PUT", "/ratelimit/a"), "GET,HEAD,POST,DELETE");
}

#[test]
fn a_body_may_have_one_mebibyte() {
    let (app, _redis) = built_in();
    let padded = |length: usize| format!("{}{{}}", " ".repeat(length - 2));
    app.send("POST", LIKE, padded(1 << 20)).ok();
    app.send("POST", LIKE, padded((1 << 20) + 1)).problem(413, "too_large");
    app.send("POST", LIKE, padded(12 << 20)).problem(413, "too_large");
    app.get("/posts/1/stats/likes").status(200).has(json!({ "value": 1 }));
}

#[test]
fn ids_that_look_like_parts_of_keys_stay_apart() {
    let (app, _redis) = built_in();
    let ids = [
        "a", "A", "a}", "{a}", "}", "{}", "a:a", "a}:a", "a%3Aa", "*", "#1", "a b", "a+b", "a/b",
        "é", "e\u{301}", "\"]]--",
    ];
    let path = |id| {
        format!(
            "/posts/{}/stats",
            percent_encoding::utf8_percent_encode(id, percent_encoding::NON_ALPHANUMERIC)
        )
    };
    for id in ids {
        app.call("PUT", &format!("{}/likes/actors/a", path(id)))
            .status(200)
            .has(json!({ "id": id, "value": 1, "changed": true }));
    }
    for id in ids {
        app.get(&path(id)).status(200).has(json!({ "exists": true }));
        app.call("DELETE", &path(id)).ok();
    }
}
