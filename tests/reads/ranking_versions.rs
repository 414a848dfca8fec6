//! A later version adds `ranked`, or takes it away.

use serde_json::json;

use super::{DAILY, RANKED, adding, days, start, top, update};
use crate::support::{PLACEMENTS, Project, layout, until};

const UNRANKED: &str = "n i32 sat";

fn add_version(project: &Project, number: u32, options: &str, fields: &[&str]) {
    let file = layout("t/r", number, &format!("{DAILY}\n{options}"), fields);
    project.write(&format!("migrations/{number}.toml"), file);
}

#[test]
fn a_field_that_becomes_ranked_is_incomplete_until_migrate_has_ranked_what_is_stored() {
    for placement in PLACEMENTS {
        let (app, _redis, project) = start(placement, &[UNRANKED]);
        update(&app, (1..=1_500).map(|id| adding(id, id, -(id % 2))));
        add_version(&project, 2, placement, &[RANKED]);
        let newer = project.serve();
        newer.post("/t/7/r/n:incr").ok();
        until("a later day is complete", || top(&newer, &days(2, 2)).is_empty());
        assert!(top(&newer, "limit=1").ends_with('?'));
        assert!(top(&newer, &days(-1, -1)).ends_with('?'));

        assert!(project.run(&["migrate"]).ok().contains("ranked 3001 totals and day slices"));
        assert_eq!(top(&app, "limit=2"), "1500=1500 1499=1499");
        assert_eq!(top(&newer, &format!("limit=2&{}", days(-1, -1))), "1499=1499 1497=1497");
    }
}

#[test]
fn a_new_or_renamed_ranked_field_is_complete_from_the_start() {
    let (app, _redis, project) = start("", &["m i32 sat ranked = true"]);
    app.post("/t/a/r/m:incr").ok();
    add_version(&project, 2, "", &["k i32 sat ranked = true, renamed_from = \"m\"", RANKED]);
    drop(app);
    let app = project.serve();
    app.post("/t/b/r/n:incr").ok();
    assert_eq!(top(&app, ""), "b=1");
    let records = json!([{ "id": "a", "value": 1 }]);
    let expected = json!({ "field": "k", "records": records, "complete": true });
    assert_eq!(app.get("/t/r:top?field=m").ok(), expected);
}

#[test]
fn what_is_written_while_a_field_is_not_ranked_is_not_passed_over() {
    let (app, _redis, project) = start("", &[RANKED]);
    app.post("/t/a/r/n:incr").ok();
    drop(app);
    add_version(&project, 2, "", &[UNRANKED]);
    project.serve().post("/t/b/r/n:incr?by=5").ok();

    add_version(&project, 3, "", &[RANKED]);
    let app = project.serve();
    assert_eq!(top(&app, ""), "a=1 ?");
    project.run(&["migrate"]).ok();
    assert_eq!(top(&app, ""), "b=5 a=1");
}

#[test]
fn migrate_deletes_the_lists_of_a_field_that_is_no_longer_ranked() {
    let (app, redis, project) = start("", &[RANKED]);
    app.post("/t/a/r/n:incr").ok();
    until("both lists are stored", || redis.keys("tb:t/r:top:*").len() == 2);
    add_version(&project, 2, "", &[UNRANKED]);
    project.run(&["migrate"]).ok();
    assert_eq!(redis.keys("tb:t/r:top:*"), [""; 0]);
    app.get("/t/r:top?field=n").problem(400, "invalid_request").naming("ranked = true");
}

#[test]
fn a_longer_keep_days_lengthens_the_life_of_the_lists() {
    let (app, redis, project) = start("", &[RANKED]);
    update(&app, [adding("a", 1, -3)]);
    drop(app);
    let expiry = || redis.get::<i64>(&["EXPIRETIME", &redis.keys("tb:t/r:top:0.0:*")[0]]);
    let before = expiry();
    project.write("migrations/2.toml", layout("t/r", 2, &DAILY.replace("100", "102"), &[RANKED]));
    project.run(&["migrate"]).ok();
    assert_eq!(expiry() - before, 2 * 86_400);
}
