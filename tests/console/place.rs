//! The scroll, the focus and what was typed, from one drawing of a page to the next.

use serde_json::{Value, json};

use super::browser::Browser;
use super::{Site, card};
use crate::support::{layout, until};

/// How far the page is scrolled, and the text of what has the focus.
fn place(browser: &Browser) -> Value {
    browser.value("[Math.round(scrollY), document.activeElement.textContent]")
}

fn shorten_window(browser: &Browser) {
    let window = json!({ "width": 1_000, "height": 300, "deviceScaleFactor": 1, "mobile": false });
    browser.emulate("setDeviceMetricsOverride", window);
}

#[test]
fn the_next_page_the_way_back_and_a_reload_keep_the_place() {
    let site = Site::with(|project| project.layouts(&[layout("t/r", 1, "", &["n u8 sat"])]));
    let updates = Vec::from_iter((100..400).map(|id| json!({ "id": id, "incr": { "n": 1 } })));
    site.app.send("POST", "/t/r:batchUpdate", json!({ "updates": updates })).ok();
    shorten_window(&site.browser);
    let browser = site.open("#/layouts/t/r");
    browser.shows(&card("Records"), "Next page");
    let next = "(link => { scrollTo(0, 500); link.focus({ preventScroll: true }); link.click() })
                    (document.querySelector('.pager a'))";
    browser.value(next);
    browser.shows(&card("Records"), "First page");
    assert_eq!(place(browser), json!([500, "Next page"]));
    browser.navigate("refresh");
    browser.shows(&card("Records"), "First page");
    assert_eq!(place(browser), json!([500, "Next page"]));

    let id = browser.value("document.querySelector('tr:nth-child(9) a').textContent");
    browser.value(&next.replace(".pager a", "tr:nth-child(9) a"));
    browser.shows(&card("Values"), "n 1");
    assert_eq!(place(browser), json!([0, id]));
    browser.navigate("back");
    browser.shows(&card("Records"), "First page");
    assert_eq!(place(browser), json!([500, id]));
}

#[test]
fn a_change_keeps_the_place() {
    let site = Site::start();
    shorten_window(&site.browser);
    let browser = site.open("#/layouts/posts/stats/record?id=7");
    browser.shows("main", "views by day");
    browser.fill("amount", "5");
    browser.click("Correct");
    browser.shows("dialog", "That day has");
    let scroll = place(browser)[0].take();
    assert!(scroll.as_u64() > Some(300), "{scroll}");
    browser.click("Correct");
    browser.shows(&card("Values"), "views 5");
    assert_eq!(place(browser), json!([scroll, "Correct"]));
}

#[test]
fn one_form_does_not_clear_another() {
    let site = Site::start();
    let browser = site.open("#/audiences");
    browser.fill("cohort", "signup");
    browser.fill("steps", "view");
    browser.click("Count");
    browser.shows(".funnel", "view 0");
    assert_eq!(browser.value("[cohort.value, steps.value]"), json!(["signup", "view"]));
    // What was sent is in the address, and is no draft.
    browser.navigate("back");
    until("the funnel has gone", || !browser.shows("main", "").contains("view 0"));
    assert_eq!(browser.value("[cohort.value, steps.value]"), json!(["signup", ""]));
}
