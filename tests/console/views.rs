//! What each view shows.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::{Site, card};
use crate::support::{day, layout, run, until};

#[test]
fn an_empty_console_shows_commands_that_fill_it() {
    let site = Site::start();
    let browser = site.open("");
    browser.shows(".tiles", "Redis Up");
    browser.shows(&card("Nothing is counted yet"), "/posts/100/stats/likes:incr");

    let script = browser.evaluate("return document.querySelector('pre').textContent", json!([]));
    let mut shell = std::process::Command::new("sh");
    run(shell.args(["-ec", script.as_str().unwrap()]).env("NO_PROXY", "*")).ok();
    until("alice is listed", || site.app.get("/_/throttled").text.contains("alice"));

    browser.click("Refresh");
    browser.shows(&card("Throttled"), "alice default");
    assert!(!browser.shows("main", "posts/stats").contains("Nothing is counted yet"));
}

#[test]
fn a_capped_counter_leads_to_its_record_and_its_runbook() {
    let site = Site::start();
    site.app.send("POST", "/posts/viral/stats/likes:incr", json!({ "by": 1_u64 << 32 })).ok();
    until("the record is listed", || site.app.get("/capped").text.contains("viral"));

    let browser = site.open("");
    browser.shows(&card("Capped"), "likes at max");
    browser.click("viral");
    browser.shows(&card("Values"), "likes At its cap Runbook 4,294,967,295 of 4,294,967,295");
    browser.click("Runbook");
    browser.shows("h1", "TallybitCounterCapped");
    site.app.send("PUT", "/posts/viral/stats/likes", json!({ "value": 12 })).ok();
    site.open("#/layouts/posts/stats").shows(&card("Capped"), "likes 12");
    browser.click("Runbook");
    browser.shows("article", "tallybit inspect posts/stats 100 --days");
}

#[test]
fn a_layout_shows_its_bits_to_scale_its_top_lists_and_its_records() {
    let site = Site::start();
    let add = |page: &str, views: u32, offset: i64| {
        let body = json!({ "by": views, "at": format!("{}T00:00:00Z", day(offset)) });
        site.app.send("POST", &format!("/pages/{page}/traffic/views:incr"), body).ok();
    };
    add("old", 9_000, -10);
    add("new", 70, 0);
    add("new", 5, -1);
    until("both are ranked", || {
        site.app.get("/pages/traffic:top?field=views").json["records"][1]["value"] == 75
    });

    let browser = site.open("#/layouts/pages/traffic");
    browser.shows(".ranking", "old 9,000 new 75");
    browser.shows(&card("Records"), "old 9,000 0 0 0 0");
    let script = "return [...document.querySelectorAll(`.piece[title^='${arguments[0]}']`)]
                      .reduce((sum, part) => sum + part.getBoundingClientRect().width, 0)";
    let width_of = |field| browser.evaluate(script, json!([field])).as_f64().unwrap();
    let ratio = width_of("seconds") / width_of("views");
    assert!((ratio - 48.0 / 40.0).abs() < 0.03, "{ratio}");

    browser.click("Today");
    assert_eq!(browser.shows(".ranking", "new 70"), "new 70");
    browser.click("new");
    browser.click("month");
    browser.shows(&card("views by month"), "may be partial");
    browser.click("day");
    browser.shows(&card("views by day"), "70");
    let script = "return [...document.querySelectorAll('.slot')].slice(-3).map(slot => slot.title)";
    let days = [(-2, 0), (-1, 5), (0, 70)].map(|(at, views)| format!("{}: {views}", day(at)));
    assert_eq!(browser.evaluate(script, json!([])), json!(days));
}

#[test]
fn values_of_64_bits_stay_exact_and_ids_stay_text() {
    let file = layout("t/r", 1, "", &["big i64 fail", "n u8 sat"]);
    let site = Site::with(|project| project.layouts(&[file]));
    let id = "<img src=x onerror=alert(1)>/?#%41&12345678901234567890";
    let encoded = utf8_percent_encode(id, NON_ALPHANUMERIC);
    site.app.send("PUT", &format!("/t/{encoded}/r/big"), json!({ "value": i64::MAX - 1 })).ok();
    site.app.call("PUT", &format!("/t/{encoded}/r/n/actors/{encoded}")).ok();

    let browser = site.open("#/layouts/t/r");
    browser.shows(&card("Records"), &format!("{id} 9,223,372,036,854,775,806 1"));
    browser.click(id);
    browser.shows(&card("Values"), "9,223,372,036,854,775,806 of 9,223,372,036,854,775,807");
    browser.shows("h1", id);
    browser.click("n");
    browser.shows(&card("Actors in n"), id);
    assert_eq!(
        browser.evaluate("return document.querySelector('main img')", json!([])),
        json!(null)
    );
}

#[test]
fn audiences_show_a_funnel_and_retention() {
    let site = Site::start();
    let mark = |event, actor: u32, offset| json!({ "event": event, "actor": actor, "at": format!("{}T00:00:00Z", day(offset)) });
    let marks = (0..8)
        .map(|actor| mark("signup", actor, -1))
        .chain((0..4).map(|actor| mark("view", actor, 0)))
        .chain([mark("buy", 0, 0)]);
    site.app.send("POST", "/events:batchMark", json!({ "marks": marks.collect::<Vec<_>>() })).ok();

    let browser = site.open(&format!("#/audiences?cohort=signup&returned=view&first={}", day(-1)));
    browser.shows(".heat-map", &format!("{} 8 50%", day(-1)));
    browser.fill("steps", "view, buy, byu");
    browser.click("Count");
    browser.shows(".funnel", "view 4 buy 1 25% of the step before");
    browser.shows(&card("Funnel"), "Never marked byu");
}

#[test]
fn a_record_shows_its_sums_and_leads_to_its_parents() {
    let site = Site::with(|project| project.layouts(&crate::votes::files("")));
    site.app.send("PUT", "/t/1/r:parents", json!({ "author": "ana" })).ok();
    site.app.post("/t/1/r/down:incr?by=3").ok();
    until("the author has it", || site.app.get("/u/ana/k").text.contains("-3"));

    site.open("#/layouts/t/r").shows(&card("Bit map"), "down");
    let browser = site.open("#/layouts/t/r/record?id=1&field=score");
    browser.shows(&card("Values"), "score sum of -1 × down, up -3");
    assert!(!browser.shows("main", "score by day").contains("Correct score"));
    browser.shows(&card("Parents"), "community c/t None");
    browser.click("ana");
    browser.shows(&card("Values"), "karma -3");
}

#[test]
fn a_record_opens_on_a_field_that_has_counts() {
    let site = Site::start();
    site.app.post("/posts/100/stats/likes:incr").ok();
    site.open("#/layouts/posts/stats/record?id=100").shows("main", "likes by day");
}

#[test]
#[cfg(target_os = "linux")]
fn today_is_one_day_on_a_page_that_was_drawn_before_midnight() {
    let clock = crate::support::WallClock::at("2030-02-05T23:00:00Z");
    let site = Site::on_clock(&clock, "");
    let view = |page: &str| {
        site.app.post(&format!("/pages/{page}/traffic/views:incr")).ok();
        until("it is ranked", || {
            site.app.get("/pages/traffic:top?field=views").text.contains(page)
        });
    };
    view("evening");
    let browser = site.open("#/layouts/pages/traffic");
    browser.shows(".ranking", "evening 1");
    clock.set("2030-02-06T01:00:00Z");
    view("night");
    browser.click("Today");
    assert_eq!(browser.shows(".ranking", "night 1"), "night 1");
}
