//! The console by keyboard, on a phone, and in the dark.

use serde_json::json;

use super::browser::{Browser, ENTER, TAB};
use super::{Site, card};
use crate::support::day;

/// Presses Tab until the control with this id or text has the focus.
fn tab_to(browser: &Browser, name: &str) {
    let is_focused = "const { id, textContent } = document.activeElement;
                      return [id, textContent].includes(arguments[0])";
    let arrives = (0..40).any(|_| {
        browser.press(&TAB.to_string());
        browser.evaluate(is_focused, json!([name])) == true
    });
    assert!(arrives, "the focus never reached {name}");
}

#[test]
fn a_keyboard_alone_finds_a_record_and_corrects_it() {
    let site = Site::start();
    let browser = site.open("");
    browser.shows(&card("Layouts"), "posts/stats");
    tab_to(browser, "posts/stats");
    browser.press(&ENTER.to_string());
    browser.shows("main", "Bit map");
    tab_to(browser, "id");
    browser.press(&format!("7{ENTER}"));
    browser.shows(&card("Values"), "views 0");
    tab_to(browser, "amount");
    browser.press(&format!("5{ENTER}"));
    browser.shows("dialog :focus", "Cancel");
    browser.press(&format!("{TAB}{ENTER}"));
    browser.shows("#notice", "views went from 0 to 5");
}

#[test]
fn every_view_fits_a_phone_and_follows_its_colours() {
    let site = Site::start();
    let id = "w".repeat(120);
    site.app
        .send("POST", &format!("/pages/{id}/traffic/views:incr"), json!({ "by": i64::MAX }))
        .ok();
    site.app.get(&format!("/ratelimit/{id}?cost=100")).ok();
    assert_eq!(site.app.get(&format!("/ratelimit/{id}")).status, 429);
    let phone = json!({ "width": 360, "height": 740, "deviceScaleFactor": 1, "mobile": false });
    site.browser.emulate("setDeviceMetricsOverride", phone);

    for (view, words) in [
        ("#/", "Layouts"),
        ("#/layouts/pages/traffic", "Bit map"),
        ("#/layouts/games/heroes", "Bit map"),
        (&format!("#/layouts/pages/traffic/record?id={id}"), "Values"),
        ("#/layouts/users/permissions/record?id=ann", "Flags"),
        ("#/limits", "Policies"),
        (&format!("#/limits/default?id={id}"), "Quotas"),
        (&format!("#/audiences?steps=a,b&cohort=a&returned=b&first={}", day(-9)), "Each cell"),
        ("#/capped", "Capped"),
        ("#/runbooks/tallybitcountercapped", "Runbook"),
        ("#/runbooks/tallybitjournalbehind", "Runbook"),
    ] {
        site.browser.visit("about:blank");
        site.open(view).shows("main", words);
        let width = site.browser.evaluate("return document.documentElement.scrollWidth", json!([]));
        assert!(width.as_u64().unwrap() <= 360, "{view} is {width} wide");
        let cut_cells = "[...document.querySelectorAll('td')]
                             .filter(cell => cell.getBoundingClientRect().right > 348).length";
        assert_eq!(site.browser.value(cut_cells), 0, "{view}");
    }

    let red_of_text_in = |scheme| {
        let features = json!([{ "name": "prefers-color-scheme", "value": scheme }]);
        site.browser.emulate("setEmulatedMedia", json!({ "features": features }));
        let script = r"return Number(getComputedStyle(document.body).color.match(/\d+/))";
        site.browser.evaluate(script, json!([])).as_u64().unwrap()
    };
    assert!(red_of_text_in("light") < 64);
    assert!(red_of_text_in("dark") > 192);
}
