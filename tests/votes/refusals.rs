//! What `check` refuses, each by name.

use super::{FIELDS, PARENTS, child, files};
use crate::support::{Project, Redis, layout};

#[track_caller]
fn assert_refused(files: &[String], words: &[&str]) {
    Project::without_redis().layouts(files).run(&["check"]).fails_with(words);
}

#[test]
fn check_shows_choices_sums_and_parents() {
    let printed = Project::without_redis().layouts(&files("")).run(&["check"]).ok();
    for words in [
        "of the choice vote",
        "-1 down +1 up; -4294967295 to 4294967295, ranked",
        "once in 60 s",
        "once a day",
        "parent community: in c/t, with top lists within each",
        "score is added to its karma",
    ] {
        assert!(printed.contains(words), "{words:?} is not in {printed}");
    }
}

#[test]
fn a_field_that_could_not_hold_is_refused() {
    let stored = r#"type = "u8", overflow = "sat""#;
    for (members, cause) in [
        ("sum = { up = 1, nope = 1 }", "no field \"nope\""),
        ("sum = { up = 1, x = 1 }", "itself"),
        ("sum = { score = 2 }", "is a sum too"),
        ("sum = { poll = 1 }", "poll.0 to poll.2"),
        ("sum = {}", "empty"),
        ("sum = { up = 0 }", "weight"),
        ("sum = { up = 2147483648, down = 1 }", "beyond 64 bits"),
        ("sum = { up = 1 }, type = \"u8\"", "takes no `type`"),
        ("sum = { up = 1 }, once = 5", "takes no `once`"),
        (&format!("{stored}, choice = \"alone\""), "has one value"),
        (&format!("{stored}, choice = \"wide\", len = 257"), "at most 256"),
        (&format!("{stored}, choice = \"Vote\""), "does not match"),
        (&format!("{stored}, choice = \"vote\", once = 5"), "cannot go with `choice`"),
        (&format!("{stored}, once = 0"), "1 to 2678400 seconds"),
        (&format!("{stored}, once = \"week\""), "`once` is \"day\""),
    ] {
        let fields = format!("{FIELDS} {{ name = \"x\", {members} }}");
        assert_refused(&[child(1, "", &fields, "")], &["`x`", cause]);
    }
    assert_refused(&[child(1, "total = false", FIELDS, "")], &["`up`", "total = false"]);
    assert_refused(
        &[layout("t/r", 1, "", &["x u8 sat once = \"day\""])],
        &["`x`", "needs `daily`"],
    );
}

#[test]
fn a_parent_that_could_not_hold_is_refused() {
    for (position, old, new, cause) in [
        (0, "\"u/k\"", "\"u/nope\"", "no layout \"u/nope\""),
        (0, "\"u/k\"", "\"t/r\"", "has parents itself"),
        (0, "karma = \"score\"", "karma = \"nope\"", "t/r has no field \"nope\""),
        (0, "karma = \"score\"", "nope = \"score\"", "u/k has no field \"nope\""),
        (0, "version = 1", "version = 1\nttl_seconds = 9", "t/r has `ttl_seconds`"),
        (
            0,
            "\"sat\", choice = \"vote\" },\n  { name = \"down\"",
            "\"wrap\", choice = \"vote\" },\n  { name = \"down\"",
            "has no days",
        ),
        (1, "version = 1", "version = 1\nttl_seconds = 9", "u/k has `ttl_seconds`"),
        (1, "version = 1", "version = 1\ntotal = false", "u/k has `total = false`"),
        (1, "\"sat\"", "\"fail\"", "needs `overflow = \"sat\"`"),
        (1, "i48", "u48", "cannot be negative"),
        (1, "UTC", "Europe/Paris", "`zone` of u/k"),
        (1, "type = \"i48\", overflow = \"sat\"", "sum = { views = 1 }", "is a sum"),
    ] {
        let mut files = files("");
        files[position] = files[position].replace(old, new);
        assert_refused(&files, &["1.toml", "the parent `author`", cause]);
    }
    let mut files = files("");
    files[0] = files[0].replace("}, ranked = true }", "} }");
    assert_refused(&files, &["the parent `community`", "needs a field"]);
}

#[test]
fn a_version_that_would_leave_a_sum_wrong_is_refused() {
    let without_views =
        FIELDS.replace(r#"{ name = "views", type = "u32", overflow = "sat" },"#, "");
    let stored_score =
        FIELDS.replace("sum = { up = 1, down = -1 }", r#"type = "i64", overflow = "sat""#);
    for (next, cause) in [
        (child(2, "dropped = [\"views\"]", &without_views, ""), "take it out of `adds`"),
        (child(2, "", &stored_score, PARENTS), "between a sum and a stored value"),
        (child(2, "", FIELDS, &PARENTS.replace("c/t", "u/k")), "cannot move from c/t"),
        (layout("c/t", 2, super::DAILY, &["score i48 fail"]), "needs `overflow"),
    ] {
        assert_refused(&[files(""), vec![next]].concat(), &[cause]);
    }
}

#[test]
fn a_version_of_a_parent_is_checked_against_children_that_only_redis_knows() {
    let redis = Redis::start();
    Project::new(&redis.url()).layouts(&files("")).run(&["migrate"]).ok();
    let own = [files("").remove(2), layout("c/t", 2, super::DAILY, &["score i48 fail"])];
    Project::new(&redis.url())
        .layouts(&own)
        .run(&["migrate"])
        .fails_with(&["t/r", "needs `overflow"]);
}
