//! What a top list holds, and when it is complete.

use serde_json::json;

use super::{
    DAILY, RANKED, adding, days, members, project, serve, start, stored_list, top, update,
};
use crate::support::{PLACEMENTS, Project, Redis, day, in_parallel, layout, until};

#[test]
fn a_steady_record_beats_a_spiky_one_over_a_week_but_not_on_its_day() {
    for placement in PLACEMENTS {
        let (app, _redis, project) = start(placement, &[RANKED]);
        update(
            &app,
            (0..7).flat_map(|back| [adding(1, 5, -back), adding(10 + back, 20 + back, -back)]),
        );
        let other = project.serve();
        until("the other instance has them", || {
            top(&other, &format!("limit=2&{}", days(-6, 0))) == "1=35 16=26"
        });
        assert_eq!(top(&other, &days(-1, 0)), "11=21 10=20 1=10");
        assert_eq!(top(&other, &format!("to={}", day(-2))), "12=22 1=5");
        assert_eq!(top(&other, &format!("limit=1&from={}", day(-2))), "12=22");
        assert_eq!(top(&other, &days(1, 3)), "");
        until("it has the totals", || top(&other, "limit=2") == "1=35 16=26");
    }
}

#[test]
fn every_kind_of_write_counts_at_once_on_its_own_instance() {
    for placement in PLACEMENTS {
        let (app, _redis, _project) = start(placement, &["m u8 sat", RANKED]);
        in_parallel(8, 40, |_| app.post("/t/1/r/n:incr").ok());
        app.send("PATCH", "/t/2/r", json!({ "incr": { "m": 1, "n": 30 } })).ok();
        app.with("idempotency-key", "k").post("/t/3/r/n:incr?by=20").ok();
        app.call("PUT", "/t/4/r/n/actors/ann").ok();
        app.send("PUT", "/t/5/r/n", json!({ "value": 50 })).ok();
        assert_eq!(top(&app, ""), "5=50 1=40 2=30 3=20 4=1");
        assert_eq!(top(&app, &days(0, 0)), "1=40 2=30 3=20 4=1");
    }
}

#[test]
fn values_are_true_after_they_fall_and_only_positive_ones_are_listed() {
    let (app, _redis, _project) = start("", &[RANKED]);
    update(&app, [adding("a", 9, -1), adding("b", 8, -1), adding("c", 7, 0), adding("d", 6, 0)]);
    update(&app, [adding("a", -8, 0), adding("b", -9, 0)]);
    app.call("DELETE", "/t/c/r").ok();
    assert_eq!(top(&app, ""), "d=6 a=1");
    assert_eq!(top(&app, &days(-1, 0)), "d=6 a=1");
    assert_eq!(top(&app, &days(-1, -1)), "a=9 b=8");
}

#[test]
fn ties_go_by_id_even_among_more_records_than_the_list_holds() {
    let redis = Redis::start();
    let project = project(&redis.url(), "", &[RANKED]).flags(&["--ranking-candidates", "4"]);
    let app = serve(&project);
    update(&app, (10..99).rev().map(|id| adding(id, 1, 0)));
    until("the list is stored", || {
        stored_list(&redis) == members(&[("", 1), ("10", 1), ("11", 1), ("12", 1)])
    });
    assert_eq!(top(&app, "limit=3"), "10=1 11=1 12=1");
    assert_eq!(top(&app, "limit=5"), "10=1 11=1 12=1 ?");
    project.run(&["migrate"]).ok();
    assert_eq!(top(&app, "limit=3"), "10=1 11=1 12=1");
}

#[test]
fn it_is_incomplete_once_the_leaders_fall_below_those_turned_away_until_migrate() {
    let redis = Redis::start();
    let project = project(&redis.url(), "", &[RANKED]).flags(&["--ranking-candidates", "3"]);
    let app = serve(&project);
    update(&app, (1..=9).map(|id| adding(id, id, 0)));
    until("the list is stored", || {
        stored_list(&redis) == members(&[("9", 9), ("8", 8), ("7", 7), ("", 6)])
    });
    app.call("DELETE", "/t/9/r").ok();
    app.post("/t/8/r/n:decr?by=7").ok();
    assert_eq!(top(&app, "limit=1"), "7=7");
    assert_eq!(top(&app, "limit=2"), "7=7 8=1 ?");

    project.run(&["migrate"]).ok();
    assert_eq!(top(&app, "limit=2"), "7=7 6=6");
    assert_eq!(top(&app, &format!("limit=2&{}", days(0, 0))), "7=7 6=6");
}

#[test]
fn a_record_that_falls_or_goes_gives_up_its_place_without_any_query() {
    let (app, redis, _project) = start("", &[RANKED]);
    update(&app, [adding("a", 9, 0), adding("b", 8, 0), adding("c", 7, 0)]);
    app.post("/t/a/r/n:decr?by=8").ok();
    until("it is lowered", || stored_list(&redis) == members(&[("b", 8), ("c", 7), ("a", 1)]));
    app.call("DELETE", "/t/b/r").ok();
    until("it is removed", || stored_list(&redis) == members(&[("c", 7), ("a", 1)]));
}

#[test]
fn a_record_that_expires_gives_up_its_place() {
    let (app, redis, _project) = start("ttl_seconds = 1", &[RANKED]);
    app.post("/t/old/r/n:incr?by=1000").ok();
    until("it is listed", || !stored_list(&redis).is_empty());
    until("it is removed", || {
        app.post("/t/new/r/n:incr").ok();
        stored_list(&redis).iter().all(|(id, _)| id != "old")
    });
}

#[test]
fn values_beyond_a_double_keep_their_order_and_sums_pass_64_bits() {
    for placement in PLACEMENTS {
        let (app, _redis, project) = start(placement, &["n i64 sat ranked = true"]);
        for (id, below_max) in [(1, 2), (2, 0), (3, 1)] {
            update(&app, [adding(id, i64::MAX - below_max, -1)]);
            app.send("PUT", &format!("/t/{id}/r/n"), json!({ "value": 0 })).ok();
            update(&app, [adding(id, i64::MAX - below_max, 0)]);
        }
        drop(app);
        let app = project.serve();
        assert_eq!(top(&app, "limit=2"), "2=9223372036854775807 3=9223372036854775806");
        assert_eq!(
            top(&app, &format!("limit=1&int64=string&{}", days(-1, 0))),
            "2=\"18446744073709551614\""
        );
    }
}

#[test]
fn each_value_of_an_array_has_its_own_list() {
    let (app, _redis, _project) = start("", &["n u8 sat ranked = true, len = 2"]);
    app.send("PATCH", "/t/a/r", json!({ "incr": { "n.0": 5, "n.1": 1 } })).ok();
    app.send("PATCH", "/t/b/r", json!({ "incr": { "n.0": 2, "n.1": 3 } })).ok();
    for (field, id, value) in [("n.0", "a", 5), ("n.1", "b", 3)] {
        let reply = app.get(&format!("/t/r:top?field={field}&limit=1&{}", days(0, 0))).ok();
        let records = json!([{ "id": id, "value": value }]);
        assert_eq!(reply, json!({ "field": field, "records": records, "complete": true }));
    }
}

#[test]
fn a_layout_without_totals_ranks_today() {
    for placement in PLACEMENTS {
        let (app, _redis, _project) = start(&format!("total = false\n{placement}"), &[RANKED]);
        update(&app, [adding(1, 9, -1), adding(1, 1, 0), adding(2, 2, 0), adding(2, 2, 0)]);
        assert_eq!(top(&app, ""), "2=4 1=1");
        assert_eq!(top(&app, &days(-1, 0)), "1=10 2=4");
    }
}

#[test]
fn imports_and_erase_are_ranked_by_the_time_that_they_end() {
    for placement in PLACEMENTS {
        let (app, _redis, project) = start(placement, &[RANKED]);
        app.call("PUT", "/t/3/r/n/actors/ann").ok();
        project.write("totals.csv", "id,n\n1,10\n2,20\n");
        project.write("days.csv", format!("id,day,n\n1,{},7\n", day(-1)));
        project.write("more.csv", "id,n\n1,15\n");
        project.run(&["import", "t/r", "totals.csv"]).ok();
        project.run(&["import", "t/r", "days.csv"]).ok();
        assert_eq!(top(&app, ""), "2=20 1=10 3=1");
        assert_eq!(top(&app, &days(-1, 0)), "1=7 3=1");

        project.run(&["import", "t/r", "more.csv", "--mode", "add"]).ok();
        project.run(&["erase", "ann"]).ok();
        assert_eq!(top(&app, ""), "1=25 2=20");
    }
}

#[test]
fn a_days_list_expires_with_its_slices_and_usage_names_the_lists() {
    let (app, redis, project) = start("", &[RANKED]);
    update(&app, [adding("a", 1, -3)]);
    drop(app);
    let expiry = |pattern| redis.get::<i64>(&["EXPIRETIME", &redis.keys(pattern)[0]]);
    assert_eq!(expiry("tb:t/r:top:0.0:*"), expiry("tb:t/r:{a}:*"));
    assert_eq!(expiry("tb:t/r:top:0.0"), -1);
    let usage: serde_json::Value = project.run(&["usage", "--json"]).ok().parse().unwrap();
    assert_eq!(usage["layouts"]["t/r"]["kinds"]["rankings"]["keys"], 2);

    project.run(&["forget", "t/r", "--delete-data"]).ok();
    assert_eq!(redis.keys("tb:t/r:*"), [""; 0]);
}

#[test]
fn a_layout_has_at_most_64_ranked_values() {
    let fields = ["a u8 sat ranked = true, len = 64", "b u8 sat ranked = true"];
    let check = |fields| {
        Project::without_redis().layouts(&[layout("t/r", 1, DAILY, fields)]).run(&["check"])
    };
    assert!(check(&fields[..1]).ok().contains("0 to 255, ranked"));
    check(&fields).fails_with(&["`b`", "past 64 ranked values"]);
}

#[test]
fn the_steps_of_a_query_do_not_each_pay_for_a_check_of_their_connection() {
    let (app, redis, _project) = start("", &[RANKED]);
    update(&app, (-29..=0).map(|offset| adding("a", 1, offset)));
    redis.get::<()>(&["CONFIG", "RESETSTAT"]);
    assert_eq!(top(&app, &days(-29, 0)), "a=30");

    let stats: redis::InfoDict = redis.get(&["INFO", "commandstats"]);
    let calls = |command: &str| {
        let line: String = stats.get(&format!("cmdstat_{command}")).unwrap_or("calls=0".into());
        line.split(['=', ',']).nth(1).unwrap().parse::<u32>().unwrap()
    };
    // The pool's check is the only sender of `UNWATCH`.
    assert!(calls("zrange") >= 30 && calls("unwatch") < 10, "{stats:?}");
}
