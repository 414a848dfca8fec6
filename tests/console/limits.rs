//! One id under one policy: what its page says, and what an operator can change there.

use jiff::Timestamp;
use serde_json::json;

use super::{LOSE_REPLY, Site, card, intercept_write};
use crate::support::{policy, until};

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

#[test]
fn an_override_keeps_its_end_until_another_is_typed() {
    let site = Site::start();
    let path = "/ratelimit/acme/override";
    site.app.send("PUT", path, json!({ "limits": [5], "ttl_seconds": 86_400 })).ok();
    let minutes_left = || {
        let end: Timestamp = site.app.get(path).ok().get("expires_at")?.as_str()?.parse().unwrap();
        Some((end.duration_since(Timestamp::now()).as_secs_f64() / 600.).round() as u32 * 10)
    };
    let browser = site.open("#/limits/default?id=acme");
    for (limit, typed, question, minutes) in [
        ("6", "", "until ", Some(1_440)),
        ("7", "1 Hour 30min", "for 90 minutes", Some(90)),
        ("8", "for ever", "until it is removed", None),
    ] {
        browser.fill("limit-0", limit);
        browser.fill("lasting", typed);
        browser.click("Override");
        browser.shows("dialog", question);
        browser.click("Override");
        browser.shows(&card("Override"), &format!("allowed {limit} per minute"));
        assert_eq!(minutes_left(), minutes, "{typed}");
    }
    for typed in ["1 month", "5 ms", "1.5 hours", "0", "soon"] {
        browser.fill("lasting", typed);
        assert_eq!(browser.value("lasting.validity.valid"), false, "{typed}");
    }
}

#[test]
fn an_override_that_ends_while_its_page_is_open_does_not_come_back() {
    let site = Site::start();
    let path = "/ratelimit/acme/override";
    site.app.send("PUT", path, json!({ "limits": [5], "ttl_seconds": 3_600 })).ok();
    let browser = site.open("#/limits/default?id=acme");
    browser.fill("limit-0", "6");
    browser.click("Override");
    browser.value("(real => Date.now = () => real() + 7_200_000)(Date.now)");
    browser.click("Override");
    browser.shows("dialog", "Nothing was changed The override has ended");
    site.app.get(path).status(200).has(json!({ "limits": [5] }));
}

#[test]
fn a_block_says_when_it_ends_and_a_lost_reset_says_what_a_second_one_takes() {
    let config = policy("login", &[(1, 60)], "block_seconds = 7_200");
    let site = Site::with(|project| project.config(&config));
    for status in [200, 429] {
        site.app.get("/ratelimit/kim?policy=login").status(status);
    }
    let browser = site.open("#/limits/login?id=kim");
    browser.shows(&card("Quotas"), "Blocked It ends in 2 hours");
    browser.click("Reset");
    browser.shows("dialog", "Its block");
    intercept_write(browser, LOSE_REPLY);
    browser.click("Reset");
    let told = browser.shows("dialog", "Sending it again also forgets what the id has used since");
    assert!(!told.contains("applies once"), "{told}");
}

#[test]
fn an_id_under_which_nothing_is_stored_has_no_reset_and_says_why() {
    let config = policy("login", &[(1, 3_600)], "hash_ids = true")
        + &policy("trial", &[(1, 60)], "shadow = true");
    let site = Site::with(|project| project.config(&config));
    for status in [200, 429] {
        site.app.get("/ratelimit/kim?policy=login").status(status);
    }
    until("kim is listed", || site.app.get("/_/throttled").text.contains("login"));
    let listed = site.app.get("/_/throttled").ok();

    let browser = site.open("#/limits");
    browser.shows(&card("Throttled"), "login This is a hash");
    browser.click("type the real id under Policies");
    until("the policy is chosen", || browser.value("policy.value") == "login");
    assert_eq!(browser.value("document.activeElement.id"), "id");
    browser.fill("id", listed["throttled"][0]["id"].as_str().unwrap());
    browser.click("Open");
    browser.shows("main", "Looks like a hash");
    browser.shows(&card("Reset"), "Nothing to reset");

    site.open("#/limits/login?id=kim%20").shows("main", "Stray space");
    browser.shows(&card("Reset"), "Nothing to reset");
    browser.click("kim");
    browser.shows(&card("Quotas"), "1 of 1 Full. Room frees in 1 hour");
    site.open("#/limits/trial?id=kim").shows("main", "This policy refuses nothing");
}

#[test]
#[cfg(target_os = "linux")]
fn a_customers_page_has_their_plan_their_past_months_and_what_a_reset_would_take() {
    let clock = crate::support::WallClock::at("2030-02-05T12:00:00Z");
    let config = r#"[policies.tokens]
        windows = [{ limit = 900, period = "month" }]
        concurrent = 1
        zone = "America/New_York"
        tiers = { pro = [50_000] }"#;
    let mut site = Site::on_clock(&clock, config);
    let plan = json!({ "tier": "pro", "month_starts": 5 });
    site.app.send("PUT", "/ratelimit/acme/plan?policy=tokens", plan).ok();
    site.app.post("/ratelimit/acme/charge?policy=tokens&cost=13000").ok();
    clock.set("2030-03-06T12:00:00Z");
    site.app = site.project.serve();
    site.app.reserve(&[json!({ "id": "acme", "policy": "tokens", "cost": 70 })], 7_200).ok();

    let browser = site.open("#/limits/tokens?id=acme");
    browser.shows(&card("Plan"), "pro Day 5 of the month");
    browser
        .shows(&card("Past periods"), "Feb 5, 2030, 00:00:00 EST Mar 5, 2030, 00:00:00 EST 13,000");
    browser.shows(&card("Quotas"), "70 of 50,000 Resets at Apr 5, 2030, 00:00:00 EDT");
    browser.shows(&card("Quotas"), "One frees in 2 hours, at Mar 6, 2030, 09:00");
    browser.click("Reset");
    browser.shows("dialog", "This month's usage of 70, which no invoice will then show");
}
