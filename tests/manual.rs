//! Runs the manual's examples as they are written.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Client, Project, Redis, day, free_port, run, until};

pub fn page(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// In `expected`, `...` stands for anything.
fn matches(expected: &str, printed: &str) -> bool {
    match expected.split_once("...") {
        None => expected == printed,
        Some((start, "")) => printed.starts_with(start),
        Some((start, rest)) => printed.strip_prefix(start).is_some_and(|printed| {
            printed.char_indices().any(|(position, _)| matches(rest, &printed[position..]))
        }),
    }
}

/// Runs a page's `console` blocks. An indented line goes on with the command or the output above it.
pub fn run_examples(name: &str, app: &Client) {
    run_examples_in(name, &page(name), app);
}

/// `text` is all or part of the page.
fn run_examples_in(name: &str, text: &str, app: &Client) {
    let examples = blocks(text, "console").into_iter().flat_map(|block| block.split("$ ").skip(1));
    let examples: Vec<_> = examples.map(|example| example.replace("\n  ", "")).collect();
    assert!(!examples.is_empty(), "{name}");
    let folder = tempfile::TempDir::new().unwrap();
    for example in &examples {
        let (command, expected) = example.split_once('\n').unwrap();
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(command.replace("localhost:8080", &app.address)).env("NO_PROXY", "*");
        let printed = run(shell.current_dir(&folder)).ok();
        assert!(
            matches(expected.trim(), printed.trim()),
            "in {name}, `{command}` printed {printed}"
        );
    }
}

#[test]
fn console_examples_print_what_they_show() {
    for name in ["README.md", "docs/records.md", "docs/rate-limits.md"] {
        let redis = Redis::start();
        run_examples(name, &Project::new(&redis.url()).serve());
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_trending_box_and_the_dashboard_print_what_they_show() {
    let redis = Redis::on_clock(&crate::support::WallClock::at("2030-02-05T12:00:00Z"));
    run_examples("docs/reading.md", &Project::new(&redis.url()).serve());
}

#[test]
#[cfg(target_os = "linux")]
fn the_way_to_an_invoice_and_the_login_print_what_they_show() {
    let name = "docs/metering.md";
    let page = page(name);
    let clock = crate::support::WallClock::at("2030-02-05T12:00:00Z");
    let redis = Redis::on_clock(&clock);
    let project = Project::new(&redis.url()).config(&blocks(&page, "toml").concat());
    let (february, march) = page.split_once("It is now 6 March").unwrap();
    run_examples_in(name, february, &project.serve());
    clock.set("2030-03-06T12:00:00Z");
    run_examples_in(name, march, &project.serve());
}

#[test]
fn the_question_in_envoys_json_prints_what_it_shows() {
    let redis = Redis::start();
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/gateways/envoy/rules");
    run_examples(
        "docs/envoy.md",
        &Project::new(&redis.url()).flags(&["--envoy-rules", rules]).serve(),
    );
}

/// The code blocks of a runbook's section, in order, without the indentation of their list.
fn runbook_blocks(alert: &str) -> Vec<String> {
    let page = page("docs/runbooks.md").replace("\n   ", "\n");
    let section = page.split("### ").find(|section| section.starts_with(alert)).unwrap();
    section.split("```").skip(1).step_by(2).map(str::to_owned).collect()
}

/// Runs a `sh` or `console` block as an operator would, and checks the output that it shows.
fn run_block(block: &str, folder: &Path, app: &Client, redis: &Redis) {
    let (script, expected) = match block.strip_prefix("console\n$ ") {
        Some(example) => example.split_once('\n').unwrap(),
        None => (block.strip_prefix("sh\n").unwrap(), "..."),
    };
    let program = format!("'{}' --redis {} ", env!("CARGO_BIN_EXE_tallybit"), redis.url());
    let script = script.replace("tallybit ", &program).replace("localhost:8080", &app.address);
    let mut shell = Command::new("sh");
    shell.args(["-ec", &script]).current_dir(folder).env("NO_PROXY", "*");
    let printed = run(&mut shell).ok();
    assert!(matches(expected.trim(), printed.trim()), "`{script}` printed {printed}");
}

#[test]
fn the_runbook_for_a_capped_counter_leaves_the_total_and_the_history_right() {
    let redis = Redis::start();
    let project = Project::new(&redis.url());
    project.run(&["init", "."]).ok();
    let app = project.serve();
    let add_views = |body: Value| app.send("POST", "/posts/100/stats/views:incr", body).ok();
    add_views(json!({ "by": 1_000, "at": format!("{}T12:00:00Z", day(-1)) }));
    add_views(json!({ "by": 25 }));
    add_views(json!({ "by": 5_000_000_000_u64 }));
    until("the record is listed", || app.get("/capped").text.contains("views"));

    for block in runbook_blocks("TallybitCounterCapped") {
        run_block(&block, project.path(), &app, &redis);
    }

    app.get("/posts/100/stats/views").status(200).has(json!({ "value": 1_025 }));
    let history = app.get("/posts/100/stats:history").ok();
    assert_eq!(history["days"][5]["values"]["views"], 1_000);
    assert_eq!(history["days"][6]["values"]["views"], 25);
    assert_eq!(add_views(json!({ "by": 5_000_000_000_u64 }))["outcome"], "applied");
}

#[test]
fn the_move_to_packed_storage_keeps_totals_days_and_actors() {
    let redis = Redis::start();
    let project = Project::new(&redis.url());
    project.run(&["init", "."]).ok();
    let app = project.serve();
    let yesterday = format!("{}T12:00:00Z", day(-1));
    let update = |id| json!({ "id": id, "incr": { "views": id, "tips": 2 }, "at": yesterday });
    let updates: Vec<_> = (0..500).map(update).collect();
    app.send("POST", "/posts/stats:batchUpdate", json!({ "updates": updates })).ok();
    app.call("PUT", "/posts/100/stats/likes/actors/ann").ok();
    let answers =
        || ["/posts/100/stats", "/posts/100/stats:history"].map(|path| app.get(path).ok());
    let before = answers();

    let page = page("docs/packed.md");
    let (_, section) = page.split_once("## Moving a layout").unwrap();
    for block in section.split("```").skip(1).step_by(2) {
        match block.strip_prefix("toml\n") {
            Some(file) => drop(project.write("migrations/posts_stats_2.toml", file)),
            None => run_block(block, project.path(), &app, &redis),
        }
    }

    assert_eq!(answers(), before);
    app.call("PUT", "/posts/100/stats/likes/actors/ann")
        .status(200)
        .has(json!({ "changed": false }));
    assert_eq!(redis.keys("*posts/stats:{[^#]*"), [""; 0]);
}

/// Stops the Redis that a script has left running in `folder`.
struct Daemon<'a> {
    folder: &'a Path,
}

impl Drop for Daemon<'_> {
    fn drop(&mut self) {
        let pid_file = self.folder.join("redis.pid");
        if let Ok(pid) = std::fs::read_to_string(&pid_file) {
            run(Command::new("kill").args(["-KILL", pid.trim()]));
        }
    }
}

#[test]
fn a_snapshot_restores_everything_or_chosen_records() {
    let live = Redis::with(&["--repl-diskless-sync-delay", "0"]);
    let project = Project::new(&live.url());
    let app = project.serve();
    let page = page("docs/backup.md");
    let [snapshot, start, keep, copy] = blocks(&page, "sh")[..] else { panic!("four blocks") };
    let second_port = free_port().to_string();
    let follow = |block: &str| {
        let script = block
            .replace("6379", "LIVE")
            .replace("6380", &second_port)
            .replace("LIVE", &live.port.to_string())
            .replace("localhost", "127.0.0.1")
            .replace("redis-server", &format!("'{}' --bind 127.0.0.1", Redis::program()))
            .replace("tallybit ", &format!("'{}' ", env!("CARGO_BIN_EXE_tallybit")));
        run(Command::new("sh").args(["-ec", &script]).current_dir(project.path())).ok();
    };
    let answers = |app: &Client| {
        let record = ["", ":history", "/likes/actors"];
        record.map(|route| app.get(&format!("/posts/100/stats{route}")).ok())
    };

    app.call("PUT", "/posts/100/stats/likes/actors/ann").ok();
    app.send("PUT", "/ratelimit/ann/override", json!({ "limits": [7] })).ok();
    let saved = answers(&app);
    follow(snapshot);
    for post in [100, 1000] {
        app.call("PUT", &format!("/posts/{post}/stats/likes/actors/bo")).ok();
    }

    let folder = project.path().join("restored");
    let daemon = Daemon { folder: &folder };
    for block in [start, keep, copy] {
        follow(block);
    }
    assert_eq!(answers(&app), saved);
    app.get("/posts/1000/stats/likes").status(200).has(json!({ "value": 1 }));

    // Without the snapshot, only the append-only file can bring the data back.
    drop(daemon);
    for name in ["redis.pid", "dump.rdb"] {
        std::fs::remove_file(folder.join(name)).unwrap();
    }
    let restarted = Redis::with(&["--dir", folder.to_str().unwrap(), "--appendonly", "yes"]);
    let restored = Project::new(&restarted.url()).serve();
    assert_eq!(answers(&restored), saved);
    restored.get("/posts/1000/stats").status(200).has(json!({ "exists": false }));
    restored.get("/ratelimit/ann").status(200).has(json!({ "limit": 7 }));
}

#[test]
fn layout_and_config_examples_are_valid() {
    let (readme, layouts, limits) =
        (page("README.md"), page("docs/layouts.md"), page("docs/rate-limits.md"));
    let files = [blocks(&readme, "toml"), blocks(&layouts, "toml")].concat();
    let printed = Project::without_redis()
        .layouts(&files)
        .config(&blocks(&limits, "toml").concat())
        .run(&["check"])
        .ok();
    for name in
        ["videos/stats", "shops/stats, version 2", "teams/roles", "policy login", "policy edge"]
    {
        assert!(printed.contains(name), "{printed}");
    }
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = root
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    for path in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = std::fs::read_to_string(&path).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| {
                let headings = text.lines().filter(|line| line.starts_with('#'));
                let mut anchors = headings.map(|line| {
                    line.replace(['#', '`', ','], "").trim().to_lowercase().replace(' ', "-")
                });
                anchors.any(|heading| heading == anchor)
            };
            let found = if anchor.is_empty() {
                target.exists()
            } else {
                std::fs::read_to_string(target).is_ok_and(has_heading)
            };
            assert!(found, "{} links to {link}", path.display());
        }
    }
}
