//! Which files a command reads when no flag names them, and where the built-in layouts go.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Client, Project, Redis, layout, policy, until};

fn layout_names(app: &Client) -> Vec<Value> {
    let mut reply = app.get("/layouts").ok();
    let layouts = reply["layouts"].as_array_mut().unwrap();
    layouts.iter_mut().map(|layout| layout["layout"].take()).collect()
}

#[test]
fn a_bare_command_reads_the_site_that_it_stands_in_and_says_so() {
    let redis = Redis::start();
    let site = Project::new(&redis.url());
    site.run(&["init", "."]).ok();
    site.write("migrations/own.toml", layout("t/r", 1, "", &["n u8 sat"]));
    site.write("migrations/a.tml", "garbage");
    site.write("migrations/.own.toml.swp", "garbage");

    let checked = site.run(&["check"]);
    for words in ["from tallybit.toml", "migrations/own.toml", "migrations/a.tml is not read"] {
        assert!(checked.stderr.contains(words), "{}", checked.stderr);
    }
    assert!(!checked.stderr.contains(".swp") && checked.ok().contains("t/r"));

    let app = site.serve();
    assert!(app.log().contains("migrations/own.toml") && app.log().contains("a.tml is not read"));
    app.post("/t/1/r/n:incr").ok();
    site.write("tallybit.toml", policy("default", &[(7, 60)], ""));
    until("it is reloaded", || app.get("/ratelimit/a?cost=0").json["limit"] == 7);

    site.write("tallybit.toml", "garbage");
    site.run(&["check"]).fails_with(&["tallybit.toml:1"]);
    site.run(&["serve"]).fails_with(&["tallybit.toml:1"]);
}

#[test]
fn a_folder_of_migrations_counts_only_beside_a_config_file() {
    let project = Project::without_redis();
    fs::create_dir(project.path().join("migrations")).unwrap();
    project.write("migrations/1.toml", "garbage");
    let checked = project.run(&["check"]);
    assert!(checked.stderr.contains("migrations is not read"), "{}", checked.stderr);
    assert!(checked.ok().contains("posts/stats"));
    fs::create_dir_all(project.path().join("other/migrations")).unwrap();
    project.write("other/tallybit.toml", "");
    let checked = project.run(&["check", "--config", "other/tallybit.toml"]);
    assert!(checked.stderr.contains("other/migrations is not read"), "{}", checked.stderr);

    std::os::unix::fs::symlink("gone", project.path().join("tallybit.toml")).unwrap();
    project.run(&["check"]).fails_with(&["migrations/1.toml:1"]);
    fs::remove_dir_all(project.path().join("migrations")).unwrap();
    project.run(&["check"]).fails_with(&["cannot read tallybit.toml"]);
}

#[test]
fn the_built_in_layouts_stay_out_of_a_namespace_that_has_others() {
    for name in ["accounts/credits", "pages/traffic"] {
        let redis = Redis::start();
        let own = layout(name, 1, "", &["hits u8 sat"]);
        Project::new(&redis.url()).layouts(&[own]).run(&["migrate"]).ok();

        let bare = Project::new(&redis.url());
        bare.write("in.csv", "id,likes\n1,5\n");
        bare.run(&["migrate"]).fails_with(&["layouts of its own", "--migrations"]);
        bare.run(&["import", "posts/stats", "in.csv"]).fails_with(&["posts/stats"]);
        let app = bare.serve();
        assert_eq!(layout_names(&app), [name]);
        let record = format!("/{}", name.replace('/', "/1/"));
        app.get(&record).status(200).has(json!({ "values": { "hits": 0 } }));
    }
}

#[test]
fn a_namespace_with_only_some_built_in_layouts_gets_the_rest() {
    let redis = Redis::start();
    let bare = Project::new(&redis.url());
    bare.write("in.csv", "id,likes\n1,5\n");
    bare.run(&["import", "posts/stats", "in.csv"]).ok();
    assert_eq!(layout_names(&bare.serve()).len(), 4);
}
