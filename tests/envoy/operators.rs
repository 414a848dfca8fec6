//! `/window` and a reset, for Envoy's counts.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::{Shop, ask, descriptor, project, serve, with};
use crate::support::{Redis, token};

const RULES: &str = "
- { key: user, rate_limit: { unit: hour, requests_per_unit: 2 } }
- { key: team, rate_limit: { unit: month, requests_per_unit: 2 } }
- { key: big, rate_limit: { unit: day, requests_per_unit: 100 } }
- key: path
  value: /files/*
  share_threshold: true
  descriptors: [{ key: user, rate_limit: { unit: day, requests_per_unit: 2 } }]
";

fn path(id: &str, route: &str) -> String {
    format!("/ratelimit/{}{route}?policy=envoy.shop", utf8_percent_encode(id, NON_ALPHANUMERIC))
}

#[test]
fn every_id_that_the_throttled_list_shows_can_be_read_and_reset() {
    let own_limit = json!({ "requestsPerUnit": 2, "unit": "DAY" });
    let descriptors = [
        descriptor("user=a,b~#%é"),
        descriptor(&format!("user={}", "a".repeat(300))),
        descriptor("team=red"),
        descriptor("path=/files/a user=ann"),
        with(descriptor("no=rule"), "limit", own_limit.clone()),
        with(descriptor("big=rule"), "limit", own_limit),
    ];
    for flags in [&[][..], &["--envoy-hash-descriptors"]] {
        let redis = Redis::start();
        let app = serve(&project(&redis.url(), RULES).flags(flags));
        for descriptor in descriptors.chunks(1) {
            assert_eq!([(); 3].map(|()| ask(&app, descriptor).status), [200, 200, 429]);
            let row = app.get("/_/throttled").ok()["throttled"][0].take();
            let id = row["id"].as_str().unwrap();
            assert!(row["exceeded"][0].as_str().unwrap().starts_with("envoy.shop-"), "{row}");

            let state =
                app.get(&path(id, "/window")).status(200).has(json!({ "id": id })).into_json();
            let [window] = &state["windows"].as_array().unwrap()[..] else { panic!("{state}") };
            assert_eq!((&window["limit"], &window["used"]), (&json!(2), &json!(2)), "{id}");
            assert!(window["retry_after_ms"].as_u64() > Some(0));
            app.call("DELETE", &path(id, "")).status(204);
            ask(&app, descriptor).ok();
        }
    }
}

#[test]
fn a_descriptor_that_was_never_refused_is_found_by_its_rule() {
    let shop = Shop::with(RULES);
    ask(&shop, &[descriptor("path=/files/a user=ann")]).ok();
    let state = shop.get(&path("path=/files/b,user=ann", "/window"));
    let state = state.status(200).has(json!({ "id": "path~/files/*,user=ann" }));
    assert_eq!(state.json["windows"][0]["used"], 1);

    shop.call("DELETE", &path("usr=ann", "")).problem(404, "not_found").naming("no rule");
    shop.get(&path("user=ann", "")).problem(400, "unknown_policy");
    shop.get("/ratelimit/user=ann/window?policy=envoy.other").problem(400, "unknown_policy");
}

#[test]
fn a_token_resets_only_its_own_domain_and_a_month_only_as_admin() {
    let redis = Redis::start();
    let tokens = token("edge", "edge", &["limit"], "policies = [\"envoy.shop\"]")
        + &token("other", "other", &["admin", "read"], "policies = [\"envoy.other\"]");
    let app = serve(&project(&redis.url(), RULES).config(&tokens));
    let [edge, other] = ["edge", "other"].map(|secret| app.with("x-tallybit-token", secret));
    edge.call("DELETE", &path("user=ann", "")).status(204);
    edge.call("DELETE", &path("team=red", "")).problem(403, "forbidden").naming("admin");
    other.call("DELETE", &path("user=ann", "")).problem(403, "forbidden");
    other.get(&path("user=ann", "/window")).problem(403, "forbidden");
}
