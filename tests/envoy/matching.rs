//! Which rule a descriptor gets, and which descriptors share a count.

use serde_json::json;

use super::{Shop, ask, descriptor, statuses, with};

#[test]
fn an_exact_value_comes_before_wildcards_in_file_order_and_then_the_bare_key() {
    let shop = Shop::with(
        "
- { key: path, rate_limit: { unit: hour, requests_per_unit: 10 } }
- { key: path, value: /a*, rate_limit: { unit: Hour, requests_per_unit: 20 } }
- { key: path, value: /ab*, rate_limit: { unit: HOUR, requests_per_unit: 30 } }
- { key: path, value: /abc, rate_limit: { unit: hour, requests_per_unit: 40 } }
- { key: path, value: /x/*/edit, rate_limit: { unit: hour, requests_per_unit: 50 } }
- { key: path, value: /open }
- key: status
  value: 404
  rate_limit: { unit: hour, requests_per_unit: 60 }
  descriptors:
    - { key: user, value: 007, rate_limit: { unit: hour, requests_per_unit: 70 } }
- key: status
  descriptors:
    - { key: user, rate_limit: { unit: hour, requests_per_unit: 80 } }
",
    );
    for (entries, limit) in [
        ("path=/abc", Some(40)),
        ("path=/abd", Some(20)),
        ("path=/x/7/edit", Some(50)),
        ("path=/x/7/view", Some(10)),
        ("path=", Some(10)),
        ("path=/open", None),
        ("path=/abc user=ann", None),
        ("status=404", Some(60)),
        ("status=404 user=007", Some(70)),
        ("status=404 user=7", None),
        ("status=500", None),
        ("status=500 user=ann", Some(80)),
        ("Path=/abc", None),
    ] {
        let reply =
            ask(&shop, &[descriptor(entries)]).status(200).has(json!({ "overallCode": "OK" }));
        assert_eq!(statuses(&reply, "/currentLimit/requestsPerUnit"), json!([limit]), "{entries}");
    }
}

#[test]
fn two_descriptors_never_share_a_count_unless_their_wildcard_says_so() {
    let shop = Shop::with(
        "
- { key: a, rate_limit: &once { unit: hour, requests_per_unit: 1 }, descriptors: [{ key: c, rate_limit: *once }] }
- { key: a_b, rate_limit: *once }
- { key: dir, value: /x/*, share_threshold: true, descriptors: [{ key: user, rate_limit: *once }] }
",
    );
    let long = "k".repeat(300_000);
    let distinct = [
        "a=b_c",
        "a_b=c",
        "a=b c=d",
        "a=b,c=d",
        "a=b%2Cc%3Dd",
        "a={x}\n",
        "a=é",
        "a=É",
        "a=",
        &format!("a={long}1"),
        &format!("a={long}2"),
    ];
    for status in [200, 429] {
        for entries in distinct {
            assert_eq!(ask(&shop, &[descriptor(entries)]).status, status, "{entries:.40}");
        }
    }
    assert!(shop.redis.keys("*").iter().all(|key| key.len() < 300));

    let asked = ["dir=/x/1 user=ann", "dir=/x/2 user=ann", "dir=/x/* user=ann", "dir=/x/2 user=bo"];
    assert_eq!(
        asked.map(|entries| ask(&shop, &[descriptor(entries)]).status),
        [200, 429, 429, 200]
    );
}

#[test]
fn a_rule_can_replace_another_and_a_descriptor_can_bring_its_own_limit() {
    let shop = Shop::with(
        "
- { key: user, rate_limit: { unit: hour, requests_per_unit: 0, name: everyone } }
- { key: plan, value: staff, rate_limit: { unlimited: true, replaces: [{ name: everyone }] } }
",
    );
    let refused = ask(&shop, &[descriptor("user=ann")]);
    let limit = json!({ "name": "everyone", "requestsPerUnit": 0, "unit": "HOUR" });
    assert_eq!((refused.status, statuses(&refused, "/currentLimit")), (429, json!([limit])));

    let staff = ask(&shop, &[descriptor("user=ann"), descriptor("plan=staff")]);
    assert_eq!((staff.status, statuses(&staff, "/limitRemaining")), (200, json!([0, u32::MAX])));
    assert_eq!(shop.redis.keys("*:rl:*"), [""; 0]);

    let own = with(descriptor("user=ann"), "limit", json!({ "requests_per_unit": "2", "unit": 3 }));
    assert_eq!([(); 3].map(|()| ask(&shop, std::slice::from_ref(&own)).status), [200, 200, 429]);
    shop.send("POST", "/json", json!({ "domain": "other", "descriptors": [own] })).ok();
}

#[test]
fn rules_have_metrics_and_refused_descriptors_are_listed() {
    let shop = Shop::with(
        r#"
- { key: user, detailed_metric: true, rate_limit: { unit: hour, requests_per_unit: 1 } }
- { key: path, value: 'a"b', value_to_metric: true, shadow_mode: true, rate_limit: { unit: hour, requests_per_unit: 0 } }
"#,
    );
    for entries in ["user=ann", "user=ann", "user=bo", "path=a\"b", "other=x"] {
        ask(&shop, &[descriptor(entries)]);
    }
    let count = |rule, decision| {
        shop.metric(
            "tallybit_envoy_decisions_total",
            &[("domain", "shop"), ("rule", rule), ("decision", decision)],
        )
    };
    let counts = [
        count("user", "allowed"),
        count("user", "denied"),
        count("path_a\"b", "shadow_denied"),
        count("(no rule)", "allowed"),
    ];
    assert_eq!(counts, [2., 1., 1., 1.].map(Some));
    assert!(!shop.get("/metrics").text.contains("=ann"));

    for query in ["", "?policy=envoy.shop"] {
        let listed = shop.get(&format!("/_/throttled{query}")).ok();
        let [only] = &listed["throttled"].as_array().unwrap()[..] else { panic!("{listed}") };
        assert_eq!((&only["policy"], &only["id"]), (&json!("envoy.shop"), &json!("user=ann")));
    }

    let hashing = shop.project.serve_with(&["--envoy-hash-descriptors", "--timeout-ms", "20000"]);
    assert_eq!([(); 2].map(|()| ask(&hashing, &[descriptor("user=sesame")]).status), [200, 429]);
    assert!(!hashing.get("/_/throttled").text.contains("sesame"));
    assert!(!shop.redis.keys("*").concat().contains("sesame"));
}

#[test]
fn a_rules_values_stay_out_of_the_metrics_and_of_check() {
    let shop = Shop::with(
        r#"
- { key: api_key, value: sk_ONE, rate_limit: { unit: hour, requests_per_unit: 0 } }
- key: api_key
  value: sk_TWO
  rate_limit: { unit: hour, requests_per_unit: 1 }
  descriptors:
  - { key: path, value: /x, value_to_metric: true, rate_limit: { unit: hour, requests_per_unit: 1 } }
"#,
    );
    for entries in ["api_key=sk_ONE", "api_key=sk_TWO", "api_key=sk_TWO path=/x"] {
        ask(&shop, &[descriptor(entries)]);
    }
    let checked = shop.project.run(&["check"]).ok();
    for (rule, decision) in
        [("api_key#1", "denied"), ("api_key#2", "allowed"), ("api_key.path_/x#3", "allowed")]
    {
        let labels = [("rule", rule), ("decision", decision)];
        assert_eq!(shop.metric("tallybit_envoy_decisions_total", &labels), Some(1.), "{rule}");
        assert!(checked.contains(rule), "{checked}");
    }
    assert!(!(shop.get("/metrics").text + &checked + &shop.log()).contains("sk_"));
}
