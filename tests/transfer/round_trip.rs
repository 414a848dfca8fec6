//! What an export holds, and that importing it restores everything.

use std::fs::File;
use std::io::{Read, pipe, read_to_string};
use std::process::Stdio;

use serde_json::json;

use super::{DAILY, FIELDS, NAME, export, import, lines, project, rows, start, table};
use crate::support::{Cluster, PLACEMENTS, Process, Project, Redis, day, layout, run};

#[test]
fn totals_days_and_actors_come_back_in_every_placement() {
    for placement in PLACEMENTS {
        let options = format!("{DAILY}\n{placement}");
        let fields = ["n u8 sat", "big i64 fail", "h u3 sat len = 2", "w u2 wrap"];
        let (from, to) = (Redis::start(), Redis::start());
        let [original, copy] = [&from, &to].map(|redis| project(&redis.url(), &options, &fields));
        let (service, yesterday, today) = (original.serve(), day(-1), day(0));
        let incr = json!({"n": 4, "big": i64::MIN, "w": 3});
        service
            .send(
                "PATCH",
                "/t/300/r",
                json!({"incr": incr, "at": format!("{yesterday}T12:00:00Z")}),
            )
            .ok();
        service.call("PUT", "/t/300/r/h.1/actors/ann").ok();
        service.send("PUT", "/t/18446744073709551615/r/n", json!({"value": 0})).ok();

        let dump = export(&original, &[]);
        let expected = [
            json!({
                "id": "300",
                "values": {"n": 4, "big": i64::MIN, "h": [0, 1], "w": 3},
                "days": {
                    &yesterday: {"n": 4, "big": i64::MIN, "h": [0, 0]},
                    &today: {"n": 0, "big": 0, "h": [0, 1]},
                },
                "actors": {"h.1": ["ann"]},
            }),
            json!({"id": "18446744073709551615", "values": {"n": 0, "big": 0, "h": [0, 0], "w": 0}}),
        ];
        assert_eq!(lines(&dump), expected);

        assert!(import(&copy, &dump, &[]).ok().contains("2 records, 2 day slices, 1 membership"));
        assert_eq!(export(&copy, &[]), dump);
        let restored = copy.serve();
        assert_eq!(restored.get("/t/300/r:history").ok(), service.get("/t/300/r:history").ok());
        restored
            .call("PUT", "/t/300/r/h.1/actors/ann")
            .status(200)
            .has(json!({"changed": false, "value": 1}));
        assert!(to.get::<i64>(&["TTL", &to.keys("*:2????")[0]]) > 0);
    }
}

#[test]
fn set_overwrites_only_what_is_present_and_only_days_touch_slices() {
    for placement in PLACEMENTS {
        let (_redis, project) = start(&format!("{DAILY}\n{placement}"));
        let service = project.serve();
        service.send("PATCH", "/t/1/r", json!({"incr": {"a": 1, "b": 2, "c": 3}})).ok();
        import(&project, "id,a,b\n1,9,\n", &[]).ok();
        import(&project, format!("id,day,c\n1,{},-7\n", day(0)), &[]).ok();
        assert_eq!(rows(&project), ["1,9,2,3"]);
        let days = export(&project, &["--format", "csv", "--days"]);
        assert_eq!(days, format!("id,day,a,b,c\n1,{},1,2,-7\n", day(0)));
        import(&project, "id,a,b,c\n1,0,-5,0\n2,,,8\n", &[]).ok();
        assert_eq!(rows(&project), ["1,0,-5,0", "2,0,0,8"]);
    }
}

#[test]
fn days_that_are_no_longer_kept_are_left_out_and_counted() {
    let (_redis, project) = start(DAILY);
    let done = import(&project, format!("id,day,a\n1,{},1\n1,{},2\n", day(-5), day(-4)), &[]);
    assert!(done.stderr.contains("no longer kept: 1"), "{}", done.stderr);
    done.ok();
    let days = export(&project, &["--format", "csv", "--days"]);
    assert_eq!(days, format!("id,day,a,b,c\n1,{},2,0,0\n", day(-4)));
}

#[test]
fn a_layout_without_totals_moves_as_days() {
    for placement in PLACEMENTS {
        let (_redis, project) = start(&format!("{DAILY}\ntotal = false\n{placement}"));
        let line = json!({"id": "1", "days": {day(0): {"a": 5, "b": -1, "c": 0}}});
        import(&project, line.to_string(), &[]).ok();
        project.serve().get("/t/1/r/a").status(200).has(json!({"value": 5}));
        assert_eq!(lines(&export(&project, &[])), [line]);
        assert_eq!(rows(&project), [format!("1,{},5,-1,0", day(0))]);
        import(&project, "id,a\n1,5\n", &[]).fails_with(&["line 2", "needs a day"]);
    }
}

#[test]
fn a_list_of_flags_replaces_a_mask_and_adding_only_grants() {
    for placement in PLACEMENTS {
        let redis = Redis::start();
        let flags = ["read", "write", "admin"];
        let mask = format!("layout = \"t/r\"\nversion = 1\n{placement}\nflags = {flags:?}");
        let project = Project::new(&redis.url()).layouts(&[mask]);
        import(&project, "{\"id\":1,\"flags\":[\"admin\"]}\n{\"id\":2,\"flags\":[]}", &[]).ok();
        import(&project, r#"{"id":1,"flags":["write"]}"#, &[]).ok();
        assert_eq!(rows(&project), ["1,0,1,0", "2,0,0,0"]);
        import(&project, "id,read,write\n1,1,0\n1,1,\n", &["--mode", "add"]).ok();
        import(&project, "id,admin\n2,1\n", &[]).ok();
        let expected = [
            json!({"id": "1", "flags": ["read", "write"]}),
            json!({"id": "2", "flags": ["admin"]}),
        ];
        assert_eq!(lines(&export(&project, &[])), expected);
    }
}

#[test]
fn old_records_export_as_the_latest_version_and_old_exports_still_import() {
    for placement in PLACEMENTS {
        let redis = Redis::start();
        let project = project(&redis.url(), placement, &["old u8 sat", "h u4 sat len = 2"]);
        import(&project, "id,old,h.1\n1,7,3\n", &[]).ok();
        let old_dump = export(&project, &[]);
        let fields = ["h u9 sat len = 3", "new u16 sat renamed_from = \"old\""];
        project.write("migrations/2.toml", layout(NAME, 2, placement, &fields));
        drop(project.serve());

        assert_eq!(export(&project, &["--format", "csv"]), "id,h.0,h.1,h.2,new\n1,0,3,0,7\n");
        import(&project, old_dump, &["--mode", "add"]).ok();
        assert_eq!(rows(&project), ["1,0,6,0,14"]);
        import(&project, "id,h.0,h.1,h.2,new\n1,511,0,1,65535\n", &[]).ok();
        assert_eq!(rows(&project), ["1,511,0,1,65535"]);
    }
}

#[test]
fn many_actors_take_several_lines_and_join_the_live_ones_without_moving_a_value() {
    let (redis, project) = start("ttl_seconds = 1000");
    project.serve().call("PUT", "/t/1/r/a/actors/5").ok();
    let actors: Vec<_> = (0..12_000).map(|actor| actor.to_string()).collect();
    import(&project, json!({"id": 1, "actors": {"c": actors}}).to_string(), &[]).ok();

    let lines = lines(&export(&project, &[]));
    assert_eq!((lines.len(), &lines[0]["values"]), (2, &json!({"a": 1, "b": 0, "c": 0})));
    assert_eq!(lines[0]["actors"]["a"], json!(["5"]));
    let exported = lines.iter().flat_map(|line| line["actors"]["c"].as_array().unwrap());
    assert_eq!(exported.map(|actor| actor.as_str().unwrap()).collect::<Vec<_>>(), actors);

    import(&project, r#"{"id":2,"values":{"a":1},"actors":{"a":["ann"]}}"#, &[]).ok();
    let expiry = |key| redis.get::<i64>(&["PEXPIRETIME", key]);
    assert!(expiry("tb:t/r:{2}") > 0);
    assert_eq!(expiry("tb:t/r:{2}:a"), expiry("tb:t/r:{2}"));
}

#[test]
fn a_damaged_key_is_named_and_the_rest_still_moves() {
    let (redis, project) = start("");
    import(&project, table("id,a", 4, "1"), &[]).ok();
    redis.run(&["SET", "tb:t/r:{2}", "not a record"]);
    redis.run(&["DEL", "tb:t/r:{3}"]);
    redis.run(&["LPUSH", "tb:t/r:{3}", "x"]);
    redis.run(&["HSET", "tb:t/r:{4}:a", "ann", "odd"]);

    let exported = project.run(&["export", NAME]);
    let ids: Vec<_> = lines(&exported.stdout).iter().map(|line| line["id"].clone()).collect();
    assert_eq!(ids, ["1", "4"]);
    exported.fails_with(&["tb:t/r:{2}", "tb:t/r:{3}", "the actors of id \"4\"", "3 in all"]);

    import(&project, "id,a\n2,9\n4,9\n", &[]).fails_with(&["line 2, id \"2\": not written"]);
    assert!(project.run(&["export", NAME, "--format", "csv"]).stdout.contains("4,9,0,0"));
}

#[test]
fn a_damaged_page_is_named_once_with_its_ids() {
    let (redis, project) = start("ids = \"dense\"");
    import(&project, "id,a\n1,1\n1000,2\n", &[]).ok();
    redis.run(&["APPEND", "tb:t/r:{#0}", "x"]);
    let exported = project.run(&["export", NAME, "--format", "csv"]);
    assert_eq!(exported.stdout, "id,a,b,c\n1000,2,0,0\n");
    exported.fails_with(&["ids 0 to ", "1 in all"]);
}

#[test]
fn standard_input_is_read_and_a_dry_run_writes_nothing() {
    let (redis, project) = start("");
    let piped = |flags: &[&str]| {
        let file = File::open(project.write("in", "id,a\n1,5\n")).unwrap();
        run(project.command(&["import", NAME, "-", "--mode", "add"]).args(flags).stdin(file)).ok()
    };
    assert_eq!(piped(&["--dry-run"]), "t/r: would import 1 record\n");
    assert_eq!(redis.keys("*"), [""; 0]);
    piped(&[]);
    assert_eq!(rows(&project), ["1,5,0,0"]);
    assert!(piped(&["--dry-run"]).contains("added before"));
}

#[test]
fn a_cluster_is_read_whole_without_keys_and_not_while_a_slot_moves() {
    let cluster = Cluster::with(&["--rename-command", "KEYS", ""]);
    let project = project(&cluster.url(), DAILY, &FIELDS);
    let file = (1..=600).map(|id| {
        let values = json!({"a": 1, "b": -2, "c": id});
        let (id, days) = (id.to_string(), json!({day(-1): values}));
        json!({"id": id, "values": values, "days": days, "actors": {"a": ["ann"]}}).to_string()
            + "\n"
    });
    let file: String = file.collect();
    for _ in 0..2 {
        import(&project, &file, &["--mode", "add"]).ok();
    }
    assert_eq!(export(&project, &[]), file);

    let target: String = cluster.nodes[1].get(&["CLUSTER", "MYID"]);
    cluster.nodes[0].run(&["CLUSTER", "SETSLOT", "0", "MIGRATING", &target]);
    project.run(&["export", NAME]).fails_with(&["moved slots"]);
}

#[test]
fn an_export_fails_if_redis_restarts_under_its_scan() {
    let (mut redis, project) = start("");
    import(&project, "id,a\n1,1\n", &[]).ok();
    // The messages about these fill a pipe, which holds the export up in the middle of its scan.
    redis.run(&[
        "EVAL",
        "for id = 2, 4000 do redis.call('SET', 'tb:t/r:{' .. id .. '}', 'x') end",
        "0",
    ]);
    redis.run(&["SAVE"]);
    let (mut messages, stderr) = pipe().unwrap();
    let mut export =
        Process::spawn(project.command(&["export", NAME]).stdout(Stdio::null()).stderr(stderr));
    messages.read_exact(&mut [0]).unwrap();
    redis.restart();
    let messages = read_to_string(messages).unwrap();
    let last = messages.lines().last().unwrap();
    // If the restart catches a scan's call on its way, that call fails instead.
    assert!(last.starts_with("error: ") && last.contains("Redis"), "{last}");
    assert!(!export.wait().success());
}
