//! The `tallybit` binary, as a command and as a server.

use std::ops::Deref;
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};

use rustix::process::Signal;
use serde_json::Value;
use tempfile::NamedTempFile;
use ureq::Agent;
use ureq::http::{HeaderMap, Request};

use super::{PATIENCE, Process, eventually, until};

pub fn tallybit() -> Command {
    without_settings(Path::new(env!("CARGO_BIN_EXE_tallybit")))
}

/// A command that takes no setting from the developer's own environment.
pub fn without_settings(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in
        std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("TALLYBIT_"))
    {
        command.env_remove(name);
    }
    command
}

pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command that should end by itself.
pub fn run(command: &mut Command) -> Output {
    let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
    let status =
        Process::spawn(command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()))
            .wait();
    let read = |file| std::fs::read_to_string(file).unwrap();
    Output { status, stdout: read(stdout), stderr: read(stderr) }
}

impl Output {
    /// Asserts success, and returns standard output.
    #[track_caller]
    pub fn ok(self) -> String {
        assert!(self.status.success(), "{}: {}{}", self.status, self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts a failure whose message has all of `words`.
    #[track_caller]
    pub fn fails_with(self, words: &[&str]) -> String {
        assert!(
            !self.status.success(),
            "it succeeded, and should have said {words:?}: {}",
            self.stdout
        );
        for word in words {
            assert!(self.stderr.contains(word), "{word:?} is not in: {}", self.stderr);
        }
        self.stderr
    }
}

pub struct Service {
    pub process: Process,
    client: Client,
    log: NamedTempFile,
}

impl Deref for Service {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Service {
    /// Returns once it listens, on a port of its own choice unless the command names one.
    pub fn spawn(serve: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        serve
            .env("TALLYBIT_LISTEN", "127.0.0.1:0")
            .stdout(Stdio::null())
            .stderr(log.reopen().unwrap());
        let mut process = Process::spawn(serve);
        let address = eventually("the service listens", || {
            let (ended, log) = (process.ended(), std::fs::read_to_string(&log).unwrap());
            assert!(ended.is_none(), "serve ended: {log}");
            let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            lines.find_map(|line| Some(line["address"].as_str()?.to_owned()))
        });
        Self { process, client: Client::new(&address), log }
    }

    pub fn grpc_address(&self) -> String {
        let log = self.log();
        let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find_map(|line| Some(line["grpc_address"].as_str()?.to_owned())).unwrap()
    }

    pub fn wait_until_ready(&self) {
        until("the service is ready", || self.get("/readyz").status == 200);
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(&self.log).unwrap()
    }

    pub fn stop(&mut self) -> ExitStatus {
        if self.process.ended().is_none() {
            self.process.signal(Signal::TERM);
        }
        self.process.wait()
    }

    /// The sum of the series that have all these labels, or `None` if there are none.
    pub fn metric(&self, name: &str, labels: &[(&str, &str)]) -> Option<f64> {
        let text = self.get("/metrics").text;
        let series = text.lines().filter(|line| {
            line.split(['{', ' ']).next() == Some(name)
                && labels.iter().all(|(label, value)| line.contains(&format!("{label}={value:?}")))
        });
        series
            .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
            .reduce(|sum, value| sum + value)
    }
}

/// A service with a private Redis has to be asked to stop, or it would leave that Redis behind.
impl Drop for Service {
    fn drop(&mut self) {
        if self.process.ended().is_none() {
            self.process.signal(Signal::CONT);
            self.stop();
        }
    }
}

/// An HTTP client that never sends a request twice.
#[derive(Clone)]
pub struct Client {
    pub address: String,
    agent: Agent,
    headers: Vec<(String, String)>,
}

pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    /// Null unless the body is JSON.
    pub json: Value,
}

impl Client {
    pub fn new(address: &str) -> Self {
        let config = Agent::config_builder()
            .http_status_as_error(false)
            .proxy(None)
            .timeout_global(Some(PATIENCE));
        let config = config
            .max_idle_connections(64)
            .max_idle_connections_per_host(64)
            .max_idle_age(PATIENCE / 12);
        Self { address: address.to_owned(), agent: config.build().into(), headers: Vec::new() }
    }

    /// A client that also sends this header.
    pub fn with(&self, name: &str, value: &str) -> Self {
        let mut client = self.clone();
        client.headers.push((name.to_owned(), value.to_owned()));
        client
    }

    pub fn get(&self, path: &str) -> Reply {
        self.call("GET", path)
    }

    pub fn post(&self, path: &str) -> Reply {
        self.call("POST", path)
    }

    #[track_caller]
    pub fn call(&self, method: &str, path: &str) -> Reply {
        self.send(method, path, "")
    }

    /// `body` is usually a `json!` value.
    #[track_caller]
    pub fn send(&self, method: &str, path: &str, body: impl ToString) -> Reply {
        self.try_send(method, path, body).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    pub fn try_send(
        &self,
        method: &str,
        path: &str,
        body: impl ToString,
    ) -> Result<Reply, ureq::Error> {
        let mut reply = self.try_send_unparsed(method, path, body)?;
        reply.json = serde_json::from_str(&reply.text).unwrap_or_default();
        Ok(reply)
    }

    /// Leaves the reply's `json` null.
    pub fn try_send_unparsed(
        &self,
        method: &str,
        path: &str,
        body: impl ToString,
    ) -> Result<Reply, ureq::Error> {
        let mut request =
            Request::builder().method(method).uri(format!("http://{}{path}", self.address));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let body = body.to_string();
        let response = if body.is_empty() && matches!(method, "GET" | "HEAD" | "DELETE") {
            self.agent.run(request.body(())?)?
        } else {
            self.agent.run(request.body(body)?)?
        };
        let (parts, mut body) = response.into_parts();
        let text = body.with_config().limit(u64::MAX).read_to_string()?;
        Ok(Reply { status: parts.status.as_u16(), headers: parts.headers, text, json: Value::Null })
    }
}

impl Reply {
    /// Asserts a 200 or 204, and returns the body.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(matches!(self.status, 200 | 204), "{}: {}", self.status, self.text);
        self.json
    }

    /// Asserts the status.
    #[track_caller]
    pub fn status(self, status: u16) -> Checked {
        assert_eq!(self.status, status, "{}", self.text);
        Checked(self)
    }

    /// Asserts a problem document.
    #[track_caller]
    pub fn problem(self, status: u16, code: &str) -> Checked {
        assert_eq!(
            (self.status, self.json["code"].as_str()),
            (status, Some(code)),
            "{}",
            self.text
        );
        assert_eq!(self.header("content-type"), Some("application/problem+json"));
        Checked(self)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }
}

/// A reply whose status a test has asserted. Only this has `has`, since a refusal shares members
/// with a success.
pub struct Checked(Reply);

impl Deref for Checked {
    type Target = Reply;

    fn deref(&self) -> &Reply {
        &self.0
    }
}

impl Checked {
    /// Asserts that the body has these members, among any others.
    #[track_caller]
    pub fn has(self, members: Value) -> Self {
        for (name, value) in members.as_object().unwrap() {
            assert_eq!(self.json.get(name), Some(value), "`{name}` in {}", self.text);
        }
        self
    }

    /// Asserts that the problem's `detail` has `words`.
    #[track_caller]
    pub fn naming(self, words: &str) -> Self {
        assert!(
            self.json["detail"].as_str().unwrap().contains(words),
            "{words:?} is not in {}",
            self.text
        );
        self
    }

    pub fn into_json(self) -> Value {
        self.0.json
    }
}
