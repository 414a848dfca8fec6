//! The console without a token, without Redis, and without the service.

use serde_json::json;

use super::{Site, card};
use crate::support::{token, until};

#[test]
fn it_asks_for_a_token_and_keeps_to_its_scopes() {
    let config = token("viewer", "open-sesame", &["read"], "");
    let site = Site::with(|project| project.config(&config));
    let browser = site.open("#/layouts/posts/stats/record?id=7");
    browser.shows("h1", "A token is needed");
    browser.fill("secret", "wrong");
    browser.click("Use token");
    browser.shows("main", "Refused");
    browser.fill("secret", "open-sesame");
    browser.click("Use token");
    browser.shows(&card("Values"), "Nothing stored");
    let page = browser.evaluate("return location.href + document.body.outerHTML", json!([]));
    assert!(!page.to_string().contains("open-sesame"));

    browser.fill("amount", "1");
    browser.click("Correct");
    browser.click("Correct");
    browser.shows("dialog", "Nothing was changed");
}

#[test]
fn an_outage_shows_as_one_and_never_as_zeros() {
    let mut site = Site::start();
    site.app.send("POST", "/posts/7/stats/views:incr", json!({ "by": 42 })).ok();
    site.open("#/layouts/posts/stats/record?id=7").shows(&card("Values"), "views 42");

    site.redis.process.kill();
    until("the service knows", || site.app.metric("tallybit_redis_up", &[]) == Some(0.0));
    site.browser.click("Refresh");
    site.browser.shows("main", "Outage");
    let figures = "return document.querySelectorAll('.meter, .chart').length";
    assert_eq!(site.browser.evaluate(figures, json!([])), 0);

    site.open("#/").shows(".tiles", "Redis Down");
    for title in ["Capped", "Throttled"] {
        site.browser.shows(&card(title), "Outage");
    }
    site.open("#/limits/default?id=ann").shows("main", "Outage");
    assert_eq!(site.browser.evaluate(figures, json!([])), 0);

    site.app.stop();
    site.browser.click("Refresh");
    site.browser.shows("main", "tallybit does not answer");
}
