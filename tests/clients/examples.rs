//! The applications in `examples/`, installed and started as their README says.

use std::net::TcpStream;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use rustix::process::Signal;
use serde_json::json;

use super::{shell, shell_command};
use crate::faults::rig::{Proxy, persist};
use crate::manual::{Reader, blocks, page};
use crate::support::{Client, Process, Project, Redis, Service, free_port, token, until};

const README: &str = "examples/README.md";
const SECRET: &str = "the-secret-of-the-blog";
/// The built-in `default` policy's.
const LIMIT: u64 = 100;

#[test]
#[ignore = "downloads packages"]
fn the_express_blog_limits_counts_and_retries_safely() {
    check_blog(
        "examples/express",
        &["app.js", "package.json"],
        "npx tsc --strict --checkJs --noEmit --module nodenext app.js",
    );
}

#[test]
#[ignore = "downloads packages"]
fn the_fastapi_blog_limits_counts_and_retries_safely() {
    check_blog(
        "examples/fastapi",
        &["app.py", "requirements.txt"],
        "venv/bin/pip install --quiet mypy==2.5.0; venv/bin/mypy --strict app.py",
    );
}

fn check_blog(folder: &str, files: &[&str], type_check: &str) {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis);
    let tokens =
        token("blog", SECRET, &["limit", "write"], "") + &token("test", "reader", &["read"], "");
    let project = Project::new(&proxy.url()).config(&tokens);
    for file in files {
        project.write(file, page(&format!("{folder}/{file}")));
    }

    // The README's block enters the folder, installs, and starts the blog on its last line.
    let (readme, enter) = (page(README), format!("cd {folder}\n"));
    let scripts = blocks(&readme, "sh");
    let commands = scripts.iter().find_map(|script| script.strip_prefix(&enter));
    let (install, start) = commands.unwrap().trim_end().rsplit_once('\n').unwrap();
    shell(&project, install);
    shell(&project, type_check);

    let mut service = project.serve();
    let reader = service.with("authorization", "Bearer reader");
    let (_process, blog) = start_blog(&project, start, &service, SECRET);
    let transcript = blocks(&readme, "console").remove(0).replace("localhost:3000", &blog.address);
    Reader::new(README, None).run_transcript(&transcript);
    awkward_ids_stay_apart(&blog, &reader);
    a_caller_over_the_limit_is_refused(&blog, &service, &reader);
    counts_are_exact_though_replies_are_lost(&blog, &service, &reader, &proxy);
    a_try_that_times_out_counts_once(&blog, &service);
    an_unreadable_post_is_an_error(&blog, &service, &redis);

    let (_process, with_wrong_token) = start_blog(&project, start, &service, "wrong");
    with_wrong_token.get("/posts/hello").status(502);
    assert_eq!(answers(&service, &[("status", "401")]), 1, "a 4xx is not tried again");

    // First tallybit answers that Redis is down, and then it does not answer at all.
    let outage = json!({
        "detail": "The counters are unavailable, and this may or may not have counted"
    });
    drop(redis);
    assert_eq!(blog.get("/posts/hello").status(503).json, outage);
    service.process.kill();
    assert_eq!(blog.get("/posts/hello").status(503).json, outage);
    assert_eq!(as_user(&blog, "ana").call("PUT", "/posts/hello/like").status(503).json, outage);
}

fn start_blog(
    project: &Project,
    start: &str,
    service: &Service,
    secret: &str,
) -> (Process, Client) {
    let port = free_port();
    let mut process = Process::spawn(
        shell_command(project, &format!("exec {start}"))
            .env("TALLYBIT_URL", format!("http://{}", service.address))
            .env("TALLYBIT_TOKEN", secret)
            .env("PORT", port.to_string())
            .stdout(Stdio::null()),
    );
    let address = format!("127.0.0.1:{port}");
    until("the blog listens", || {
        assert_eq!(process.ended(), None, "`{start}` ended");
        TcpStream::connect(&address).is_ok()
    });
    (process, Client::new(&address))
}

fn as_user(blog: &Client, name: &str) -> Client {
    blog.with("x-user", name)
}

fn post_path(id: &str) -> String {
    format!("/posts/{}", utf8_percent_encode(id, NON_ALPHANUMERIC))
}

/// How many of tallybit's replies had these labels.
fn answers(service: &Service, labels: &[(&str, &str)]) -> u64 {
    service.metric("tallybit_http_requests_total", labels).unwrap_or_default() as u64
}

fn awkward_ids_stay_apart(blog: &Client, reader: &Client) {
    let user = "../b?c#d %2F";
    for id in ["a", "a/b", "a%2Fb", "b/../a", "a?b=c#d", "a b+c", "a:history", "...", "żółw 🐢"]
    {
        let path = post_path(id);
        blog.get(&path).status(200).has(json!({ "post": id, "views": 1, "likes": 0 }));
        as_user(blog, user).call("PUT", &format!("{path}/like")).status(200);
        reader.get(&format!("{path}/stats/views")).status(200).has(json!({ "id": id, "value": 1 }));
        let actor = utf8_percent_encode(user, NON_ALPHANUMERIC);
        let like = reader.get(&format!("{path}/stats/likes/actors/{actor}"));
        like.status(200).has(json!({ "value": 1, "acted": true }));
    }
    for id in [".", "..", &"x".repeat(201)] {
        blog.get(&post_path(id)).status(400);
        as_user(blog, id).call("PUT", "/posts/a/like").status(400);
    }
    blog.call("PUT", "/posts/a/like").status(401);
    reader.get("/posts/a/stats/likes").status(200).has(json!({ "value": 1 }));
}

fn a_caller_over_the_limit_is_refused(blog: &Client, service: &Service, reader: &Client) {
    let greedy = as_user(blog, "greedy");
    for _ in 0..LIMIT {
        greedy.get("/posts/popular").status(200);
    }
    let refusal = greedy.get("/posts/popular").status(429);
    let wait: u64 = refusal.header("retry-after").unwrap().parse().unwrap();
    assert!((1..=61).contains(&wait), "{wait}");
    assert_eq!(refusal.header("x-ratelimit-remaining"), Some("0"));
    assert_eq!(refusal.header("ratelimit-policy"), Some(r#""default-60s";q=100;w=60"#));
    assert!(refusal.header("ratelimit").unwrap().contains(";r=0;"));
    assert_eq!(answers(service, &[("status", "429")]), 1, "a 429 is not tried again");

    reader.get("/posts/popular/stats/views").status(200).has(json!({ "value": LIMIT }));
    as_user(blog, "modest").get("/posts/popular").status(200).has(json!({ "views": LIMIT + 1 }));
}

fn counts_are_exact_though_replies_are_lost(
    blog: &Client,
    service: &Service,
    reader: &Client,
    proxy: &Proxy,
) {
    const ROUNDS: u64 = 30;
    // Each request to the blog is a hit and then a write. An even period loses each in turn.
    proxy.lose_every(6);
    for views in 1..=ROUNDS {
        let reply = as_user(blog, "viewer").get("/posts/lossy").status(200);
        let reply = reply.has(json!({ "views": views }));
        assert_eq!(reply.header("x-ratelimit-remaining"), Some(&*(LIMIT - views).to_string()));
    }
    for likes in 1..=ROUNDS {
        let fan = as_user(blog, &format!("fan-{likes}"));
        for changed in [true, false] {
            let reply = fan.call("PUT", "/posts/lossy/like");
            reply.status(200).has(json!({ "likes": likes, "changed": changed }));
        }
    }
    proxy.lose_every(0);

    assert!(proxy.lost() > 0);
    for route in ["ratelimit_hit", "record_update", "actor_add"] {
        let unknown = answers(service, &[("route", route), ("status", "504")]);
        assert!(unknown > 0, "no reply to {route} was lost");
    }
    for field in ["views", "likes"] {
        let stored = persist(reader, "GET", &format!("/posts/lossy/stats/{field}"));
        stored.status(200).has(json!({ "value": ROUNDS }));
    }
}

fn a_try_that_times_out_counts_once(blog: &Client, service: &Service) {
    service.process.signal(Signal::STOP);
    let reply = thread::scope(|scope| {
        let view = scope.spawn(|| as_user(blog, "patient").get("/posts/slow"));
        // The blog gives up on a try after two seconds. The service then wakes up to find two.
        thread::sleep(Duration::from_secs(3));
        service.process.signal(Signal::CONT);
        view.join().unwrap()
    });
    let reply = reply.status(200).has(json!({ "views": 1 }));
    assert_eq!(reply.header("x-ratelimit-remaining"), Some(&*(LIMIT - 1).to_string()));
}

/// In an outage the limit fails first. Here it passes, and only the count fails.
fn an_unreadable_post_is_an_error(blog: &Client, service: &Service, redis: &Redis) {
    blog.get("/posts/damaged").status(200);
    for key in redis.keys("*damaged*") {
        redis.run(&["DEL", &key]);
        redis.run(&["LPUSH", &key, "foreign"]);
    }
    let tries = || answers(service, &[("route", "record_update"), ("status", "503")]);
    let before = tries();
    blog.get("/posts/damaged").status(503);
    assert_eq!(tries() - before, 5);
}
