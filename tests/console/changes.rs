//! What an operator can change in a record, each time after agreeing to it.

use serde_json::json;

use super::browser::{Browser, ESCAPE};
use super::{LOSE_REPLY, Site, card, intercept_write};
use crate::support::{day, layout, until};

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

    browser.click("Add");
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

fn add(browser: &Browser, amount: &str) {
    browser.fill("amount", amount);
    browser.click("Correct");
    browser.shows("dialog", "That day has");
    browser.click("Correct");
}

#[test]
fn a_correction_counts_once_whoever_sends_it_again() {
    let site = Site::start();
    let browser = site.open("#/layouts/posts/stats/record?id=7");
    intercept_write(browser, "await send(); return send()");
    add(browser, "500");
    browser.shows("#notice", "views went from 0 to 500");

    intercept_write(browser, LOSE_REPLY);
    add(browser, "500");
    browser.shows("dialog", "The change may have happened");
    browser.click("Send again");
    browser.shows("#notice", "views went from 500 to 1,000");
    site.app.get("/posts/7/stats/views").status(200).has(json!({ "value": 1_000 }));
}

#[test]
fn a_slow_change_keeps_its_dialog_and_a_failed_one_keeps_its_form() {
    let site = Site::start();
    let browser = site.open("#/layouts/posts/stats/record?id=7&field=tips");
    intercept_write(browser, "await new Promise(go => window.go = go); return send()");
    add(browser, "5");
    browser.shows("dialog", "can no longer be cancelled");
    browser.press(&ESCAPE.to_string().repeat(3));
    browser.shows("dialog[open] :disabled", "Cancel");
    browser.value("window.go()");
    browser.shows("#notice", "tips went from 0 to 5");
    browser.shows(&card("Values"), "tips 5");
    assert_eq!(browser.value("amount.value"), "");

    add(browser, "-6");
    browser.shows("dialog", "Nothing was changed");
    assert_eq!(browser.value("notice.textContent"), "");
    site.app.post("/posts/7/stats/tips:incr").ok();
    browser.click("Close");
    browser.shows(&card("Values"), "tips 6");
    assert_eq!(browser.value("amount.value"), "-6");
}

#[test]
fn an_earlier_days_excess_is_taken_from_that_day_in_the_layouts_zone() {
    for zone in ["Pacific/Kiritimati", "Pacific/Pago_Pago"] {
        let daily = format!("daily = {{ zone = \"{zone}\", keep_days = 9 }}");
        let site =
            Site::with(|project| project.layouts(&[layout("t/r", 1, &daily, &["n u32 sat"])]));
        site.app.post(&format!("/t/7/r/n:incr?by=900&at={}T12:00:00Z", day(-3))).ok();
        let counted_days = || {
            let days = site.app.get("/t/7/r:history").ok()["days"].take();
            let counted = days.as_array().unwrap().iter().filter(|day| day["values"]["n"] != 0);
            Vec::from_iter(counted.cloned())
        };
        let busy_day = counted_days()[0]["day"].as_str().unwrap().to_owned();

        let browser = site.open("#/layouts/t/r/record?id=7");
        browser.fill("amount", "-800");
        browser.click("Correct");
        browser.shows("dialog", "That day has 0 now. Below zero");
        browser.click("Cancel");
        browser.fill_date("day", &busy_day);
        browser.click("Correct");
        assert!(!browser.shows("dialog", "That day has 900 now").contains("Below zero"));
        browser.click("Correct");
        browser.shows("#notice", "from 900 to 100");
        assert_eq!(counted_days(), [json!({ "day": busy_day, "values": { "n": 100 } })]);
    }
}

#[test]
fn a_field_that_counts_once_is_lowered_on_its_day_or_set_as_a_total() {
    let daily = "daily = { zone = \"UTC\", keep_days = 9 }";
    let file = layout("t/r", 1, daily, &["seen u32 sat once = \"day\""]);
    let site = Site::with(|project| project.layouts(&[file]));
    site.app.post(&format!("/t/7/r/seen:incr?by=9&actor=bot&at={}T12:00:00Z", day(-1))).ok();

    let browser = site.open("#/layouts/t/r/record?id=7");
    browser.shows(&card("Correct seen"), "Only an actor can raise this field");
    browser.fill_date("day", &day(-1));
    add(browser, "-4");
    browser.shows("#notice", "from 9 to 5");
    let history = site.app.get(&format!("/t/7/r:history?from={}", day(-1))).ok();
    assert_eq!(history["days"][0]["values"]["seen"], 5);

    browser.shows(&card("Values"), "5");
    browser.click("Set it to");
    assert_eq!(browser.value("day.checkVisibility()"), false);
    browser.fill("amount", "2");
    browser.click("Correct");
    browser.shows("dialog", "Set the total of seen of 7 to 2.");
}

#[test]
fn the_apis_page_sends_an_amount_that_is_filled_into_the_query() {
    let site = Site::start();
    let browser = &site.browser;
    browser.visit(&format!("http://{}/docs/", site.app.address));
    let route = "//*[@data-path = '/posts/{id}/stats/{field}:incr']";
    browser.act_on(route, "click", &json!({}));
    browser.click("Try it out");
    for name in ["id", "by"] {
        let input = format!("//tr[@data-param-name = '{name}']//input");
        browser.act_on(&input, "clear", &json!({}));
        browser.act_on(&input, "value", &json!({ "text": "7" }));
    }
    // The page takes over what is typed only after a pause.
    until("the request has the amount", || {
        browser.click("Execute");
        browser.shows(".request-url", "/stats/").contains("/7/stats/views:incr?by=7")
    });
    browser.shows(".live-responses-table", "\"applied\"");
}
