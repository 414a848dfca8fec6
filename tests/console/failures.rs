//! The console without Redis, and without the service.

use serde_json::json;

use super::{Site, card};
use crate::support::until;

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
    site.browser.act_on("//*[contains(@class, 'tile')]/a", "click", &json!({}));
    site.browser.shows("h1", "TallybitRedisDown");
    site.open("#/");
    for title in ["Capped", "Throttled"] {
        site.browser.shows(&card(title), "Outage");
    }
    site.open("#/limits/default?id=ann").shows("main", "Outage");
    assert_eq!(site.browser.evaluate(figures, json!([])), 0);

    site.app.stop();
    site.browser.click("Refresh");
    site.browser.shows("main", "tallybit does not answer");
}
