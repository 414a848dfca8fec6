//! Zones and retention, and what becomes of stored days when either changes.

use serde_json::json;

use super::{ask, count, list, mark, midnight, on};
use crate::support::{Project, Redis, day, until};

fn project(redis: &Redis, section: &str) -> Project {
    Project::new(&redis.url()).config(&format!("[audiences]\n{section}\n"))
}

#[test]
fn days_are_cut_and_expire_in_the_configured_zone() {
    let redis = Redis::start();
    let project = project(&redis, "zone = \"Asia/Tokyo\"\nkeep_days = 10");
    let app = project.serve();
    app.call("PUT", &format!("/events/eve/actors/ana?at={}T14:59:59Z", day(-3))).ok();
    app.call("PUT", &format!("/events/morn/actors/ana?at={}T15:00:00Z", day(-3))).ok();
    assert_eq!(count(&app, json!({ "and": [on("eve", -3, -3), on("morn", -2, -2)] })), 1);

    let expiry: i64 = redis.get(&["EXPIRETIME", &redis.keys("tb:aud:*:e:eve:*")[0]]);
    let expiry = jiff::Timestamp::from_second(expiry).unwrap();
    assert_eq!(expiry.to_string(), format!("{}T15:00:00Z", day(6)));
}

#[test]
fn days_cut_in_another_zone_are_refused_until_it_is_back() {
    let redis = Redis::start();
    let project = project(&redis, "");
    let app = project.serve();
    mark(&app, "view", -5, ["ana"]);

    project.write("tallybit.toml", "[audiences]\nzone = \"Asia/Tokyo\"\n");
    let on_day = |offset| ask(&app, "count", json!({ "of": on("view", offset, offset) }));
    until("the new zone is in force", || on_day(-5).status != 200);
    let retention = json!({ "cohort": "view", "returned": "view", "to": day(-6), "days": 1 });
    let one_mark = format!("/events/view/actors/ana?at={}", midnight(-5));
    for reply in [
        on_day(-5),
        on_day(-4),
        ask(&app, "list", json!({ "of": on("view", -9, -1) })),
        ask(&app, "retention", retention),
        app.get(&one_mark),
        app.call("DELETE", &one_mark),
    ] {
        reply.problem(422, "outside_retention").naming("cut into days in UTC");
    }
    mark(&app, "view", -2, ["ben"]);
    assert_eq!(list(&app, on("view", -3, -1)), ["ben"]);

    project.write("tallybit.toml", "");
    until("the old zone is in force", || on_day(-5).status == 200);
    assert_eq!(list(&app, on("view", -5, -4)), ["ana"]);
    on_day(-2).problem(422, "outside_retention").naming("Asia/Tokyo");
}

#[test]
fn a_day_that_expired_before_keep_days_grew_is_not_a_zero() {
    let redis = Redis::start();
    let project = project(&redis, "keep_days = 30");
    let app = project.serve();
    // All that is left of a day that was marked under `keep_days = 3`.
    let second = |offset| midnight(offset).parse::<jiff::Timestamp>().unwrap().as_second();
    let cut = format!("{} {} {} {} UTC", day(-9), second(-9), second(-8), second(-6));
    redis.run(&["ZADD", "tb:aud:{5}:days", &(second(-9) / 86_400).to_string(), &cut]);

    mark(&app, "view", -9, 0..100);
    let spoiled = ask(&app, "count", json!({ "of": on("view", -20, 0) }));
    spoiled.problem(422, "outside_retention").naming(&format!("{} has expired", day(-9)));
    assert_eq!(count(&app, json!({ "or": [on("view", -20, -10), on("view", -8, 0)] })), 0);
}
