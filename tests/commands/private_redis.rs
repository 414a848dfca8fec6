use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Process, Project, Redis, eventually, run, until};

const LIKE: &str = "/posts/1/stats/likes:incr";

fn redis_pid(project: &Project) -> Pid {
    let text = fs::read_to_string(project.path().join("tallybit-data/redis.lock")).unwrap();
    Pid::from_raw(text.parse().unwrap()).unwrap()
}

fn redis_runs(project: &Project) -> bool {
    fs::File::open(project.path().join("tallybit-data/redis.lock")).unwrap().try_lock().is_err()
}

#[test]
fn data_outlives_a_restart_and_other_commands_find_it_either_way() {
    let project = Project::without_redis();
    let mut app = project.serve();
    app.post(LIKE).ok();
    let inspect = || project.run(&["inspect", "posts/stats", "1"]).ok().contains("likes = 1");
    assert!(inspect());
    assert_eq!(
        fs::metadata(project.path().join("tallybit-data/run")).unwrap().permissions().mode()
            & 0o777,
        0o700
    );
    assert!(app.stop().success());
    assert!(inspect());
    assert!(!redis_runs(&project), "the command left its Redis running");
    project.serve().post(LIKE).status(200).has(json!({ "value": 2 }));
}

#[test]
fn a_second_serve_on_one_directory_refuses() {
    let project = Project::without_redis();
    let app = project.serve();
    project
        .run(&["serve", "--listen", "127.0.0.1:0"])
        .fails_with(&["another tallybit", "tallybit-data"]);
    app.post(LIKE).ok();
}

#[test]
fn the_redis_of_a_killed_service_is_adopted_or_else_stopped() {
    let project = Project::without_redis();
    project.serve().process.kill();
    let (orphan, mut app) = (redis_pid(&project), project.serve());
    app.post(LIKE).ok();
    assert_eq!(redis_pid(&project), orphan);

    app.process.kill();
    fs::remove_file(project.path().join("tallybit-data/run/redis.sock")).unwrap();
    project.serve().post(LIKE).status(200).has(json!({ "value": 2 }));
    assert!(redis_pid(&project) != orphan && !redis_runs(&project));
}

#[test]
fn two_commands_in_a_pipe_share_the_server() {
    let project = Project::without_redis();
    project.serve().post(LIKE).ok();
    let (from, to) = std::io::pipe().unwrap();
    let mut export = Process::spawn(project.command(&["export", "posts/stats"]).stdout(to));
    run(project.command(&["import", "posts/stats", "-", "--namespace", "copy"]).stdin(from)).ok();
    assert!(export.wait().success() && !redis_runs(&project));
    assert!(
        project
            .run(&["inspect", "posts/stats", "1", "--namespace", "copy"])
            .ok()
            .contains("likes = 1")
    );
}

#[test]
fn a_command_that_needs_data_makes_no_directory() {
    let project = Project::without_redis();
    for command in [&["erase", "ann"][..], &["migrate"], &["migrate", "--data-dir", "."]] {
        project.run(command).fails_with(&["there is no data", "--redis"]);
    }
    assert!(!project.path().join("tallybit-data").exists());
    drop(project.serve());
    project.run(&["migrate"]).ok();
    project.run(&["erase", "ann", "--namespace", "typo"]).fails_with(&["--namespace"]);
}

#[test]
fn migrate_and_import_say_when_their_redis_is_private_and_when_it_is_new() {
    let project = Project::without_redis();
    project.write("in.csv", "id,likes\n1,5\n");
    let directory = project.path().canonicalize().unwrap().join("tallybit-data");
    let import = &["import", "posts/stats", "in.csv"][..];
    for (command, action) in [
        (import, "creating a new, empty private Redis"),
        (import, "using the private Redis"),
        (&["migrate"], "using the private Redis"),
    ] {
        let output = project.run(command);
        let expected = format!("no --redis is given: {action} in {}", directory.display());
        assert!(output.stderr.starts_with(&expected), "{}", output.stderr);
        output.ok();
    }
}

#[test]
fn migrate_and_import_name_any_other_redis_without_its_login() {
    let redis = Redis::start();
    redis.run(&["ACL", "SETUSER", "ann", "on", ">sesame", "~*", "+@all"]);
    let address = format!("127.0.0.1:{}", redis.port);
    let project = Project::new(&format!("redis://ann:sesame@{address}/3"));
    project.write("in.csv", "id,likes\n1,5\n");
    for command in [&["migrate"][..], &["import", "posts/stats", "in.csv"]] {
        let output = project.run(command);
        let expected = format!("using the Redis at {address}, database 3, namespace tb\n");
        assert!(output.stderr.starts_with(&expected), "{}", output.stderr);
        assert!(!output.stderr.contains("sesame"));
        output.ok();
    }
}

#[test]
fn a_redis_that_dies_is_started_again() {
    let project = Project::without_redis();
    let app = project.serve();
    app.post(LIKE).ok();
    kill_process(redis_pid(&project), Signal::KILL).unwrap();
    until("its end is noticed", || app.log().contains("starting it again"));
    assert_eq!(
        eventually("reads work", || app.get("/posts/1/stats/likes").json["value"].as_i64()),
        1
    );
}

#[test]
fn a_long_path_with_odd_characters_works() {
    let directory = format!("{}/50% of #1?", "long ".repeat(30));
    let project = Project::without_redis().flags(&["--data-dir", &directory]);
    let app = project.serve();
    app.post(LIKE).ok();
    assert!(project.run(&["inspect", "posts/stats", "1"]).ok().contains("likes = 1"));
}

#[test]
fn without_a_server_it_says_what_to_install() {
    let project = Project::without_redis();
    run(project.command(&["import", "posts/stats", "-"]).env("PATH", project.path()))
        .fails_with(&["valkey-server", "apt-get install", "--redis"]);
}
