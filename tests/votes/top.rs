//! Top lists within one parent.

use serde_json::json;

use super::{add, assert_top, link, project, start, wait_until_drained};
use crate::support::{PLACEMENTS, Redis, day, until};

#[test]
fn a_parents_list_has_its_own_children_and_follows_them_as_they_move_fall_and_go() {
    for placement in PLACEMENTS {
        let (app, redis, _project) = start(placement);
        for (id, community, old, new) in [(1, "rust", 9, 1), (2, "rust", 0, 5), (3, "go", 0, 7)] {
            add(&app, id, "up", old, -2);
            link(&app, id, json!({ "community": community }));
            add(&app, id, "up", new, 0);
        }
        add(&app, 4, "up", 99, 0);
        let lately = format!("parent=community:rust&from={}", day(-1));
        assert_top(&app, "parent=community:rust", "1=10 2=5");
        assert_top(&app, &lately, "2=5 1=1");
        assert_top(&app, "parent=community:none", "");
        assert_top(&app, "limit=3", "4=99 1=10 3=7");

        link(&app, 3, json!({ "community": "rust" }));
        add(&app, 2, "down", 5, 0);
        assert_top(&app, &lately, "3=7 1=1");
        assert_top(&app, "parent=community:go", "");
        app.call("DELETE", "/t/1/r").ok();
        assert_top(&app, "parent=community:rust", "3=7");
        until("no list names the deleted record", || {
            let score = |key: &String| redis.get::<Option<f64>>(&["ZSCORE", key, "1"]);
            redis.keys("tb:t/r:top:*").iter().all(|key| score(key).is_none())
        });
    }
}

#[test]
fn a_long_list_is_complete_again_after_a_rebuild_and_lost_lists_come_back() {
    let redis = Redis::start();
    let project = project(&redis.url(), "").flags(&["--ranking-candidates", "100"]);
    let app = project.serve();
    for id in 1..=300 {
        link(&app, id, json!({ "community": if id > 1 { "big" } else { "small" } }));
        add(&app, id, "up", id, 0);
    }
    assert_top(&app, "parent=community:big&limit=2", "300=300 299=299");
    (101..=300).for_each(|id| link(&app, id, json!({ "community": null })));
    wait_until_drained(std::slice::from_ref(&redis));
    assert!(super::top(&app, "parent=community:big&limit=2").ends_with('?'));
    project.run(&["migrate"]).ok();
    assert_eq!(super::top(&app, "parent=community:big&limit=2"), "100=100 99=99");

    drop(app);
    redis.keys("tb:t/r:[tj]*").iter().for_each(|key| redis.run(&["DEL", key]));
    assert_top(&project.serve(), &format!("parent=community:small&to={}", day(0)), "1=1");
}

#[test]
fn a_rebuild_that_meets_a_damaged_record_leaves_no_parents_list_complete() {
    let (app, redis, project) = start("");
    link(&app, 1, json!({ "community": "rust" }));
    add(&app, 1, "up", 1, 0);
    redis.run(&["SET", "tb:t/r:{2}", "junk"]);
    project.run(&["migrate"]).fails_with(&["cannot be read"]);
    assert_eq!(super::top(&app, "parent=community:rust"), "1=1 ?");
    app.call("DELETE", "/t/2/r").ok();
    project.run(&["migrate"]).ok();
    assert_top(&app, "parent=community:rust", "1=1");
}

#[test]
fn a_bad_parent_is_refused_by_name() {
    let (app, _redis, _project) = start("");
    for (parent, cause) in [
        ("rust", "a colon"),
        ("editor:bo", "no parent \"editor\""),
        ("author:ana", "not ranked"),
        ("community:", "cannot be empty"),
    ] {
        app.get(&format!("/t/r:top?field=score&parent={parent}"))
            .problem(400, "invalid_request")
            .naming(cause);
    }
}

#[test]
fn a_record_that_rises_and_loses_its_parents_before_a_drain_is_in_the_list_of_all() {
    let (app, redis, _project) = start("");
    assert_top(&app, "", "");
    link(&app, 1, json!({ "community": "rust" }));
    redis.run(&["ACL", "SETUSER", "default", "-hscan"]);
    add(&app, 1, "up", 5, 0);
    link(&app, 1, json!({ "community": null }));
    redis.run(&["ACL", "SETUSER", "default", "+hscan"]);
    wait_until_drained(std::slice::from_ref(&redis));
    assert_top(&app, "", "1=5");
    assert_top(&app, "parent=community:rust", "");
}
