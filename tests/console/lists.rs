//! Lists that are too long to show whole.

use std::collections::BTreeSet;

use serde_json::json;

use super::{Site, card};
use crate::support::{eventually, in_parallel, layout, policy, until};

#[test]
fn a_cap_that_alerts_is_not_pushed_out_by_later_ones() {
    let file = layout("t/r", 1, "", &["paged u2 sat", "busy u2 sat", "quiet u2 sat alert = false"]);
    let other = layout("u/r", 1, "", &["n u2 sat"]);
    let site = Site::with(|project| project.layouts(&[file, other]));
    site.app.post("/t/viral/r/paged:incr?by=9").ok();
    for (field, count) in [("busy", 9), ("quiet", 100)] {
        let update = |id| json!({ "id": format!("{field}-{id}"), "incr": { field: 9 } });
        let updates = Vec::from_iter((0..count).map(update));
        site.app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    }
    until("all are listed", || site.app.get("/capped").json["capped"].get(109).is_some());

    let browser = site.open("#/");
    let shown = browser.shows(&card("Capped"), "These are 8 of 110");
    assert!(shown.contains("viral") && !shown.contains("quiet"), "{shown}");
    assert!(shown.contains("Only the latest 100"), "{shown}");
    browser.click("See more");
    browser.shows(&card("Capped"), "Only the latest 100 of each field are kept");
    browser.fill("search", "QUIET-77");
    browser.click("Filter");
    until("it is filtered", || browser.shows("tbody tr", "").matches("t/r").count() == 1);
    browser.shows("tbody", "quiet-77");
    browser.click("u/r");
    browser.click("Filter");
    browser.shows(&card("Capped"), "No record has hit a cap");
}

#[test]
fn a_noisy_policy_pushes_no_other_out() {
    let config = policy("noisy", &[(0, 60)], "") + &policy("calm", &[(0, 60)], "");
    let site = Site::with(|project| project.config(&config));
    site.app.get("/ratelimit/ann?policy=calm").status(429);
    (0..20)
        .for_each(|id| _ = site.app.get(&format!("/ratelimit/bot-{id}?policy=noisy")).status(429));
    until("all are listed", || site.app.get("/_/throttled").json["throttled"].get(20).is_some());

    let browser = site.open("#/");
    assert!(browser.shows(&card("Throttled"), "These are 8 of 21").contains("ann calm"));
    browser.click("See more");
    browser.fill("search", "bot-19");
    browser.press(&super::browser::ENTER.to_string());
    until("it is filtered", || browser.shows(&card("Throttled"), "").matches("bot-").count() == 1);
    browser.act_on("//select[@name = 'under']/option[. = 'calm']", "click", &json!({}));
    browser.fill("search", "");
    browser.press(&super::browser::ENTER.to_string());
    assert!(!browser.shows(&card("Throttled"), "ann calm").contains("bot-"));
}

#[test]
fn overrides_are_filtered_by_their_policy() {
    let config = policy("api", &[(9, 60)], "") + &policy("login", &[(9, 60)], "");
    let site = Site::with(|project| project.config(&config));
    for path in ["/ratelimit/ann/override?policy=api", "/ratelimit/bob/override?policy=login"] {
        site.app.send("PUT", path, json!({ "limits": [5] })).ok();
    }
    let browser = site.open("#/limits");
    browser.shows(&card("Overrides"), "ann api");
    browser.act_on("//select[@name = 'overridden']/option[. = 'login']", "click", &json!({}));
    browser.click("Filter");
    until("it is filtered", || !browser.shows(&card("Overrides"), "bob login").contains("ann"));
}

#[test]
fn the_pages_of_overrides_show_each_one() {
    const OVERRIDES: usize = 1_500;
    let site = Site::start();
    in_parallel(4, OVERRIDES, |id| {
        site.app
            .send("PUT", &format!("/ratelimit/id-{id}/override"), json!({ "limits": [5] }))
            .ok();
    });
    let browser = site.open("#/limits");
    let mut page = browser.shows(&card("Overrides"), "Next page");
    let mut ids = BTreeSet::new();
    loop {
        ids.extend(page.split(' ').filter(|word| word.starts_with("id-")).map(str::to_owned));
        if !page.contains("Next page") {
            break;
        }
        browser.click("Next page");
        page = eventually("the next page is drawn", || {
            Some(browser.shows(&card("Overrides"), "First page")).filter(|next| *next != page)
        });
    }
    assert_eq!(ids.len(), OVERRIDES);
}
