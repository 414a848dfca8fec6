//! What `serve` refuses to start with.

use crate::support::{Project, Redis, Service, run, token};

#[test]
fn a_public_address_needs_a_chosen_store_and_a_token() {
    let public = ["serve", "--listen", "0.0.0.0:0"];
    let project = Project::without_redis();
    project.run(&public).fails_with(&["--redis", "--data-dir", "--allow-anonymous"]);
    assert!(!project.path().join("tallybit-data").exists());

    let message =
        run(project.command(&public).env("TALLYBIT_ALLOW_ANONYMOUS", "1")).fails_with(&["--redis"]);
    assert!(!message.contains("token"));
    let message = Project::without_redis()
        .config(&token("web", "s", &["read"], ""))
        .run(&public)
        .fails_with(&["--redis"]);
    assert!(!message.contains("token"));
    let message = run(project.command(&public).env("TALLYBIT_DATA_DIR", "here"))
        .fails_with(&["--allow-anonymous"]);
    assert!(!message.contains("--redis"));
}

#[test]
fn a_redis_that_may_evict_needs_consent() {
    let redis = Redis::with(&["--maxmemory", "50mb", "--maxmemory-policy", "volatile-lru"]);
    let project = Project::new(&redis.url());
    project
        .run(&["serve", "--listen", "127.0.0.1:0"])
        .fails_with(&["volatile-lru", "--allow-eviction"]);
    assert_eq!(
        project.serve_with(&["--allow-eviction"]).metric("tallybit_redis_evicting", &[]),
        Some(1.)
    );
}

#[test]
fn flags_come_from_the_environment_and_help_shows_no_secret() {
    let (redis, project) = (Redis::start(), Project::without_redis());
    Service::spawn(
        project
            .command(&["serve"])
            .env("TALLYBIT_REDIS", redis.url())
            .env("TALLYBIT_NAMESPACE", "x"),
    )
    .wait_until_ready();
    assert_eq!(redis.keys("*"), ["x:layouts"]);

    let with_url = |words: &[&str], url| run(project.command(words).env("TALLYBIT_REDIS", url));
    let help = with_url(&["serve", "--help"], "redis://:sesame@127.0.0.1").ok();
    assert!(help.contains("TALLYBIT_TIMEOUT_MS") && !help.contains("sesame"));
    for url in ["", "http://:sesame@127.0.0.1", "redis://:sesame@127.0.0.1:port"] {
        assert!(!with_url(&["migrate"], url).fails_with(&["--redis"]).contains("sesame"));
    }
}

#[test]
fn the_debug_log_follows_a_request_to_redis_and_back_and_shows_no_id() {
    let redis = Redis::start();
    let project = Project::new(&redis.url());
    let app = project.serve_with(&["--log", "debug", "--timeout-ms", "20000"]);
    app.post("/posts/private-id/stats/likes:incr").ok();

    let log = app.log();
    let is_of_the_write =
        |line: &&str| line.contains(r#""method":"POST""#) || line.contains(r#""batch":1"#);
    let mut lines = log.lines().filter(is_of_the_write);
    let steps = [
        "request received",
        "leaving for Redis in a batch",
        "sending to Redis",
        "Redis answered",
        "the batch is back from Redis",
        r#""request answered","route":"field_incr""#,
    ];
    for step in steps {
        assert!(lines.any(|line| line.contains(step)), "{step:?} is missing or early: {log}");
    }
    assert!(!log.contains("private-id"), "{log}");
}
