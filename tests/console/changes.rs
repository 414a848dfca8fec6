//! What an operator can change, each time after agreeing to it.

use serde_json::json;

use super::{Site, card};
use crate::support::{layout, policy};

#[test]
fn a_correction_waits_for_consent_and_is_exact() {
    let file = layout("t/r", 1, "", &["big i64 fail"]);
    let site = Site::with(|project| project.layouts(&[file]));
    let browser = site.open("#/layouts/t/r/record?id=7");
    browser.shows(&card("Values"), "Nothing stored");
    browser.click("Set it to");
    browser.fill("amount", "9007199254740993");
    browser.click("Correct");
    browser.shows("dialog", "Set big of 7 to 9,007,199,254,740,993.");
    browser.click("Cancel");
    site.app.get("/t/7/r").status(200).has(json!({ "exists": false }));

    browser.click("Correct");
    browser.click("Correct");
    browser.shows(&card("Values"), "big 9,007,199,254,740,993");
    site.app.get("/t/7/r/big").status(200).has(json!({ "value": 9_007_199_254_740_993_i64 }));

    browser.fill("amount", &i64::MAX.to_string());
    browser.click("Correct");
    browser.click("Correct");
    browser.shows("dialog", "Nothing was changed");
    site.app.get("/t/7/r/big").status(200).has(json!({ "value": 9_007_199_254_740_993_i64 }));
}

#[test]
fn a_masks_flags_are_shown_and_granted() {
    let site = Site::start();
    site.app.call("PUT", "/users/ann/permissions/read").ok();
    let browser = site.open("#/layouts/users/permissions/record?id=ann");
    assert_eq!(browser.shows("[aria-pressed=true]", "read"), "read");
    browser.click("owner");
    browser.click("Grant");
    browser.shows("[aria-pressed=true]", "read owner");
    site.app.get("/users/ann/permissions").status(200).has(json!({ "flags": ["read", "owner"] }));
}

#[test]
fn a_limiter_is_shown_overridden_and_reset() {
    let config = policy("api", &[(10, 3_600)], "concurrent = 3");
    let site = Site::with(|project| project.config(&config));
    site.app.reserve(&[json!({ "id": "acme", "policy": "api", "cost": 7 })], 600).ok();

    let browser = site.open("#/limits");
    browser.shows(&card("Policies"), "api 10 per hour 3 at once");
    browser.click("api");
    browser.fill("id", "acme");
    browser.click("Open");
    browser.shows(&card("Quotas"), "Used per hour 7 of 10 Open slots 1 of 3");
    browser.shows(&card("Hits in the last hour"), "7");

    browser.fill("limit-0", "500");
    browser.fill("limit-1", "4");
    browser.click("Override");
    browser.shows("dialog", "Allow acme 500 per hour and 4 at once");
    browser.click("Override");
    browser.shows(&card("Quotas"), "7 of 500 Open slots 1 of 4");

    browser.click("Reset");
    browser.click("Reset");
    browser.shows(&card("Quotas"), "0 of 500 Open slots 0 of 4");
    browser.click("Remove override");
    browser.click("Remove");
    browser.shows(&card("Quotas"), "0 of 10 Open slots 0 of 3");
}
