use crate::support::{Project, layout};

fn check(files: &[impl AsRef<str>]) -> crate::support::Output {
    Project::without_redis().layouts(files).run(&["check"])
}

#[test]
fn check_prints_the_bit_map_and_picks_the_narrowest_type() {
    let file = "layout = \"a/b\"\nversion = 1\nfields = [\n\
        { name = \"points\", max = 10000, overflow = \"fail\" },\n\
        { name = \"hours\", min = -1, max = 1, overflow = \"sat\", len = 24 },\n]";
    let printed = check(&[file]).ok().split_whitespace().collect::<Vec<_>>().join(" ");
    let expected = "record: 8 bytes, after 4 of fingerprint in Redis, with a 7-byte id: about 104 bytes \
        bits 0-13 points u14 fail 0 to 10000 bits 14-61 hours i2 x 24 sat -1 to 1";
    assert!(printed.contains(expected), "{printed}");
}

#[test]
fn a_bad_field_is_refused_with_file_line_and_cause() {
    let cases = [
        ("n u64 sat", "u1 to u63"),
        ("n U8 sat", "\"U8\""),
        ("n u8 clamp", "clamp"),
        ("N u8 sat", "[a-z]"),
        ("ok u8 sat", "twice"),
        ("n u8 sat max = 256", "0 to 255"),
        ("n u8 sat min = 1", "hold 0"),
        ("n u8 wrap max = 255", "neither"),
        ("n u8 sat len = 0", "at least 1"),
        ("n u8 sat len = 4096", "4096 bytes"),
        ("n u8 sat lenght = 2", "lenght"),
        ("n u8 sat max = \"9\"", "max"),
        ("n u8 sat renamed_from = \"m\"", "nothing to rename"),
    ];
    for (field, cause) in cases {
        check(&[layout("a/b", 1, "", &["ok u8 sat", field])])
            .fails_with(&["migrations/1.toml:6:", cause]);
    }
    check(&[layout("a/b", 1, "", &["n u8 sat"]).replace(", overflow = \"sat\"", "")])
        .fails_with(&[":5:", "`n`", "no default"]);
}

#[test]
fn a_bad_option_is_refused_with_file_line_and_cause() {
    let cases = [
        ("daily = { zone = \"Mars/Olympus\", keep_days = 3 }", "IANA"),
        ("daily = { zone = \"UTC\", keep_days = 1001 }", "1 to 1000"),
        ("total = false", "needs `daily`"),
        ("ttl_seconds = 0", "at least 1"),
        ("ttl_seconds = 5\nids = \"dense\"", "dense"),
        ("ids = \"sparse\"", "sparse"),
        ("ids = \"dense\"\nstorage = \"packed\"", "`ids = \"dense\"` cannot go with `storage"),
        ("ttl_seconds = 5\nstorage = \"packed\"", "`ttl_seconds` cannot go with `storage"),
        ("expected_records = 5", "`expected_records` needs `storage"),
        ("expected_records = 0\nstorage = \"packed\"", "at least 1"),
        ("storage = \"hash\"", "`keys` or `packed`"),
        ("flags = [\"a\"]", "either"),
        ("keep = 5", "keep"),
        ("total = ", "1.toml"),
    ];
    for (options, cause) in cases {
        check(&[layout("a/b", 1, options, &["n u8 sat"])])
            .fails_with(&["migrations/1.toml:3:", cause]);
    }
    check(&[layout("ratelimit/b", 1, "", &["n u8 sat"])]).fails_with(&[":1:", "reserved"]);
    check(&[layout("a", 1, "", &["n u8 sat"])]).fails_with(&[":1:", "slash"]);
    let version = |number| layout("a/b", number, "", &["n u8 sat"]);
    check(&[version(1), version(3)]).fails_with(&["2.toml:2:", "version 2 of a/b is missing"]);
    check(&[version(1), version(1)]).fails_with(&["2.toml:2:", "1.toml"]);
}

#[test]
fn a_change_that_could_lose_or_misread_a_value_is_refused_by_name() {
    let daily = "daily = { zone = \"UTC\", keep_days = 3 }";
    let first =
        layout("a/b", 1, daily, &["other u8 sat len = 2", "precious i16 sat min = -5, max = 99"]);
    let cases: [(&str, &[&str], &str); 11] = [
        (daily, &["other u8 sat len = 2"], "`precious` is missing"),
        (daily, &["other u8 sat len = 2", "precious u32 sat"], "`precious`: 0 to"),
        (daily, &["other u8 sat len = 2", "precious i16 sat max = 98"], "`precious`: -32768 to 98"),
        (daily, &["other u8 sat len = 2", "precious i8 sat"], "`precious`: i8 would narrow"),
        (
            daily,
            &["other u8 sat len = 2", "precious i16 sat len = 1"],
            "`precious`: a field cannot change",
        ),
        (daily, &["other u8 sat len = 1", "precious i16 sat"], "`other`: the array cannot shrink"),
        (
            daily,
            &["precious u8 sat len = 2, renamed_from = \"other\""],
            "still mean the field `precious`",
        ),
        (
            daily,
            &["precious i16 sat", "copy i16 sat renamed_from = \"precious\""],
            "also continues `precious`",
        ),
        (daily, &["x i16 sat renamed_from = \"typo\""], "no `typo`"),
        ("", &["other u8 sat len = 2", "precious i16 sat"], "`daily` cannot be removed"),
        (
            &daily.replace("UTC", "Asia/Tokyo"),
            &["other u8 sat len = 2", "precious i16 sat"],
            "`zone` cannot change",
        ),
    ];
    for (options, fields, cause) in cases {
        check(&[&first, &layout("a/b", 2, options, fields)]).fails_with(&["2.toml:", cause]);
    }

    let renamed = [
        layout("a/b", 1, "", &["old u8 sat"]),
        layout("a/b", 2, "", &["new u8 sat renamed_from = \"old\""]),
    ];
    check(&[&renamed[0], &renamed[1], &layout("a/b", 3, "", &["new u8 sat", "old u8 sat"])])
        .fails_with(&["`old`", "still mean"]);
}

#[test]
fn flags_keep_their_bits_and_stay_retired() {
    let mask = |version, rest: &str| format!("layout = \"a/b\"\nversion = {version}\n{rest}");
    let first = mask(1, "flags = [\"x\", \"y\"]\nretired = [\"x\"]");
    check(&[&first, &mask(2, "flags = [\"y\", \"x\"]")]).fails_with(&["bit 0 is `x`"]);
    check(&[&first, &mask(2, "flags = [\"x\", \"y\"]")]).fails_with(&["`x`", "stay retired"]);
    check(&[&first, &mask(2, "flags = [\"x\"]\nretired = [\"x\"]")])
        .fails_with(&["`y` is missing"]);
}

#[test]
fn a_file_means_the_same_however_it_was_saved_or_says_why_not() {
    let file = layout("a/b", 1, "daily = { zone = \"UTC\", keep_days = 3 }", &["n u8 sat"]);
    let resaved =
        format!("\u{feff}# A comment.\r\n\r\n{}", file.replace('\n', "  \r\n").replace('"', "'"));
    assert_eq!(check(&[resaved]).ok(), check(&[&file]).ok());

    let project = Project::without_redis().layouts(&[&file]);
    project.write("migrations/.#1.toml", "an editor's lock");
    project.write("migrations/1.toml~", "an editor's backup");
    project.run(&["check"]).ok();
    project.write("migrations/2.TOML", [0xff, 0xfe, b'l', 0]);
    project.run(&["check"]).fails_with(&["2.TOML", "UTF-8"]);
    project.write("migrations/0.toml.txt", &file);
    project.run(&["check"]).fails_with(&["0.toml.txt", "remove `.txt`"]);
}

#[test]
fn init_writes_the_built_in_files_and_overwrites_nothing() {
    let project = Project::without_redis();
    project.run(&["init", "new"]).ok();
    let written = project
        .run(&["check", "--migrations", "new/migrations", "--config", "new/tallybit.toml"])
        .ok();
    assert_eq!(written, project.run(&["check"]).ok());
    let mine = project.write("new/migrations/0001_posts_stats.toml", "mine");
    project.run(&["init", "new"]).fails_with(&["exists already"]);
    assert_eq!(std::fs::read_to_string(mine).unwrap(), "mine");
}
