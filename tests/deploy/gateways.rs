//! nginx, Caddy and Traefik on their shipped files, each held to the same checks.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use super::{application, shipped};
use crate::support::{Client, Process, Project, Redis, Reply, Service, free_port, token, until};

const SECRET: &str = "the-gateways-secret";
const WRONG_SCOPE: &str = "a-secret-for-reading";
const LIMIT: u64 = 8;

/// What differs between gateways.
struct Kind {
    policy: &'static str,
    /// Writes the configuration into the folder, and returns the command that runs on it.
    prepare: fn(&Path, &Wiring) -> Command,
    /// What the client sees if the gateway's token is unknown, and if it lacks the scope.
    bad_token_statuses: [u16; 2],
}

struct Wiring<'a> {
    port: String,
    gate: &'a str,
    application: String,
    secret: &'a str,
}

impl Wiring<'_> {
    fn backends(&self) -> [(&str, &str); 2] {
        [("127.0.0.1:8080", self.gate), ("127.0.0.1:3000", &self.application)]
    }
}

#[test]
fn nginx_limits_requests() {
    check(&Kind { policy: "edge-nginx", prepare: nginx, bad_token_statuses: [500, 500] });
}

#[test]
#[ignore = "needs caddy on PATH"]
fn caddy_limits_requests() {
    check(&Kind { policy: "edge", prepare: caddy, bad_token_statuses: [500, 500] });
}

#[test]
#[ignore = "needs traefik on PATH"]
fn traefik_limits_requests() {
    check(&Kind { policy: "edge", prepare: traefik, bad_token_statuses: [401, 403] });
}

fn nginx(folder: &Path, wiring: &Wiring) -> Command {
    let own = [(":8000", wiring.port.as_str()), ("GATE_TOKEN", wiring.secret)];
    let site = shipped("deploy/gateways/nginx.conf", &[own, wiring.backends()].concat());
    super::nginx::command(folder, &site)
}

fn caddy(folder: &Path, wiring: &Wiring) -> Command {
    let changes = [&[(":8000", wiring.port.as_str())][..], &wiring.backends()].concat();
    fs::write(folder.join("Caddyfile"), shipped("deploy/gateways/Caddyfile", &changes)).unwrap();
    let mut command = Command::new("caddy");
    command.arg("run").env("XDG_CONFIG_HOME", folder).env("XDG_DATA_HOME", folder);
    command.stderr(Stdio::null());
    command
}

fn traefik(folder: &Path, wiring: &Wiring) -> Command {
    let port = [(":8000", wiring.port.as_str())];
    for (name, changes) in [("traefik.yml", &port[..]), ("routes.yml", &wiring.backends())] {
        let text = shipped(&format!("deploy/gateways/traefik/{name}"), changes);
        fs::write(folder.join(name), text).unwrap();
    }
    let mut command = Command::new("traefik");
    command.arg("--configFile=traefik.yml");
    command
}

struct Gateway {
    client: Client,
    _process: Process,
    _folder: TempDir,
}

impl Gateway {
    fn start(kind: &Kind, service: &Service, secret: &str) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), format!(":{}", free_port()));
        let client = Client::new(&format!("127.0.0.1{port}"));
        let wiring =
            Wiring { port, gate: &service.address, application: application::start(), secret };
        let mut command = (kind.prepare)(folder.path(), &wiring);
        command.current_dir(&folder).env("GATE_TOKEN", secret).stdout(Stdio::null());
        let process = Process::spawn(&mut command);
        // Traefik listens before it has read its routes.
        until("the gateway routes", || {
            client.try_send("GET", "/", "").is_ok_and(|reply| reply.status != 404)
        });
        Self { client, _process: process, _folder: folder }
    }
}

fn check(kind: &Kind) {
    let redis = Redis::start();
    // An hour, so that no hit leaves the window on a slow machine.
    let window = format!("limit = {LIMIT}, seconds = 3600");
    let config = [
        shipped("deploy/gateways/tallybit.toml", &[("limit = 100, seconds = 60", &window)]),
        token("gateway", SECRET, &["limit"], ""),
        token("reader", WRONG_SCOPE, &["read"], ""),
    ];
    let mut service = Project::new(&redis.url()).config(&config.concat()).serve();
    let reader = service.with("x-tallybit-token", WRONG_SCOPE);
    let charged = || {
        let window = reader.get(&format!("/ratelimit/127.0.0.1/window?policy={}", kind.policy));
        window.ok()["windows"][0]["used"].as_u64().unwrap()
    };

    for (secret, status) in ["unknown", WRONG_SCOPE].into_iter().zip(kind.bad_token_statuses) {
        let reply = Gateway::start(kind, &service, secret).client.get("/");
        assert_eq!((reply.status, reply.header("retry-after")), (status, None), "with {secret}");
        assert_hides(secret, &reply);
    }
    assert_eq!(charged(), 0);

    let gateway = Gateway::start(kind, &service, SECRET);
    let client = &gateway.client;
    let spoofer = client.with("x-forwarded-for", "203.0.113.7").with("x-real-ip", "203.0.113.7");
    let requests = [
        (client, "POST", "/form?cost=0&policy=default", "a=1", 200),
        (client, "HEAD", "/", "", 200),
        (client, "GET", "/moved", "", 200),
        (client, "GET", "/private", "", 403),
        (&spoofer, "GET", "/", "", 200),
        (&client.with("connection", "x-forwarded-for, x-tallybit-token"), "GET", "/", "", 200),
        (&client.with("x-tallybit-token", "the-clients-own"), "GET", "/", "", 200),
    ];
    for (client, method, path, body, status) in requests {
        let before = charged();
        let reply = client.send(method, path, body);
        assert_eq!((reply.status, charged()), (status, before + 1), "{method} {path}");
        assert!(method == "HEAD" || reply.text.starts_with(method), "not the application's reply");
        assert_hides(SECRET, &reply);
    }

    // The wait for the gateway was a hit too.
    assert_eq!(charged(), LIMIT);
    for client in [client, &spoofer] {
        let reply = client.get("/");
        assert_eq!(reply.status, 429);
        let wait: u64 = reply.header("retry-after").unwrap().parse().unwrap();
        assert!((3_000..=3_660).contains(&wait), "Retry-After is {wait}");
        assert!(reply.header("ratelimit").unwrap().contains(";r=0;"));
        assert_hides(SECRET, &reply);
    }

    check_browser(client);

    service.stop();
    let status = client.get("/").status;
    assert!(status >= 500, "without the gate, the client got a {status}");
}

/// Once the limit is used up, a preflight still reaches the application, and the page can read the 429.
fn check_browser(client: &Client) {
    let page = client.with("origin", "https://app.example");
    let asking = page.with("access-control-request-method", "PUT");
    let preflight = asking.call("OPTIONS", "/");
    assert!(preflight.status == 200 && preflight.text.starts_with("OPTIONS"), "{}", preflight.text);
    assert_eq!(preflight.header("access-control-allow-origin"), None);

    let refused = asking.with("x-forwarded-method", "OPTIONS").get("/");
    assert_eq!(refused.status, 429);
    assert_eq!(refused.header("access-control-allow-origin"), Some("https://app.example"));
    assert_eq!(refused.header("access-control-allow-credentials"), Some("true"));
    assert!(refused.header("access-control-expose-headers").unwrap().contains("Retry-After"));
}

/// The application repeats the headers that it got, so this covers what it saw too.
#[track_caller]
fn assert_hides(secret: &str, reply: &Reply) {
    let seen = format!("{:?} {}", reply.headers, reply.text);
    assert!(!seen.contains(secret), "the gateway's token is in: {seen}");
}
