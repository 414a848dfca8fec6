//! Does with a page's examples what a person at a terminal would.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use tempfile::TempDir;

use super::markdown::CHECKOUT;
use crate::support::{Redis, Service, WallClock, day, free_port, run, without_settings};

/// A page's `tallybit serve` runs a private Redis, unless the page names another or has a clock.
/// Each port that the manual names stands for a free one.
pub struct Reader<'a> {
    page: &'a str,
    /// With the command that started it. It comes first, so that it stops before its folder goes.
    service: Option<(Service, String)>,
    /// The Redis that the manual expects on port 6379.
    redis: Redis,
    /// For a Redis that a page starts on port 6380.
    second_port: u16,
    clock: Option<WallClock>,
    folder: TempDir,
}

impl<'a> Reader<'a> {
    pub fn new(page: &'a str, time: Option<&str>) -> Self {
        let clock = time.map(WallClock::at);
        // By default, Redis waits five seconds for other takers before it sends a snapshot.
        let redis = Redis::launch(&["--repl-diskless-sync-delay", "0"], clock.as_ref());
        let folder = TempDir::new().unwrap();
        Self { page, service: None, redis, second_port: free_port(), clock, folder }
    }

    /// Adds a `toml` block to the file that the comment on its first line names.
    pub fn save(&self, block: &str) {
        let name = block.lines().next().and_then(|line| line.strip_prefix("# "));
        let name = name.filter(|name| *name == "tallybit.toml" || name.starts_with("migrations/"));
        let name = name.unwrap_or_else(|| panic!("in {}, this names no file:\n{block}", self.page));
        let file = File::options().create(true).append(true).open(self.folder.path().join(name));
        writeln!(file.unwrap(), "\n{block}").unwrap();
    }

    /// Runs an `sh` block, whose commands must all succeed. If the last is `tallybit serve`, that
    /// keeps running, in place of any earlier one.
    pub fn run_script(&mut self, script: &str) {
        let (earlier, last) = script.trim_end().rsplit_once('\n').unwrap_or(("", script));
        if last.starts_with("tallybit serve") {
            self.run(earlier);
            self.serve(last);
        } else {
            self.run(script);
        }
    }

    /// Runs a `console` block. A command follows `$ ` and goes on in any indented lines. The other
    /// lines are what it must print on standard output.
    pub fn run_transcript(&mut self, transcript: &str) {
        assert!(transcript.is_empty() || transcript.starts_with("$ "), "in {}", self.page);
        for example in format!("\n{transcript}").split("\n$ ").skip(1) {
            let mut line_ends = example.match_indices('\n').map(|(position, _)| position);
            let end = line_ends.find(|&end| !example[end..].starts_with("\n "));
            let (command, shown) = example.split_at(end.unwrap_or(example.len()));
            if command.starts_with("tallybit serve") {
                self.serve(command);
                continue;
            }
            let printed = self.run(command);
            assert!(matches(shown, &printed), "in {}, `{command}` printed\n{printed}", self.page);
        }
    }

    /// Sets Redis's clock, and restarts the service so that it reads that clock at once.
    pub fn skip_to(&mut self, time: &str) {
        let (service, command) = self.service.take().unwrap();
        drop(service);
        self.clock.as_ref().unwrap().set(time);
        self.serve(&command);
    }

    fn serve(&mut self, command: &str) {
        self.service = None;
        let service = Service::spawn(&mut self.shell(&format!("exec {command}")));
        service.wait_until_ready();
        self.service = Some((service, command.to_owned()));
    }

    fn run(&self, script: &str) -> String {
        let output = run(&mut self.shell(script));
        let (page, said) = (self.page, &output.stderr);
        assert!(output.status.success(), "in {page}, `{script}` failed\n{}{said}", output.stdout);
        output.stdout
    }

    fn shell(&self, script: &str) -> Command {
        let programs = Path::new(env!("CARGO_BIN_EXE_tallybit")).parent().unwrap();
        let mut shell = without_settings(Path::new("sh"));
        shell.arg("-ec").arg(self.localize(script)).current_dir(&self.folder);
        shell.env("PATH", format!("{}:{}", programs.display(), std::env::var("PATH").unwrap()));
        shell.env("CHECKOUT", CHECKOUT).env("YESTERDAY", day(-1)).env("NO_PROXY", "*");
        // The deadline is long, so that a busy machine fails no test.
        shell.env("TALLYBIT_TIMEOUT_MS", "20000");
        if self.clock.is_some() {
            shell.env("TALLYBIT_REDIS", self.redis.url());
        }
        shell
    }

    /// Puts this test's ports and Redis program in place of the manual's.
    fn localize(&self, script: &str) -> String {
        let pieces = script.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        let localized = pieces.map(|piece| match str::from_utf8(piece).unwrap() {
            "6379" => self.redis.port.to_string(),
            "6380" => self.second_port.to_string(),
            "8080" => {
                let (service, _) = self.service.as_ref().expect("no `tallybit serve` came first");
                service.address.rsplit(':').next().unwrap().to_owned()
            }
            "8081" => free_port().to_string(),
            other => other.to_owned(),
        });
        localized
            .collect::<String>()
            .replace("localhost", "127.0.0.1")
            .replace("redis-server", &format!("'{}' --bind 127.0.0.1", Redis::program()))
    }
}

/// Stops any Redis that the page has left running.
impl Drop for Reader<'_> {
    fn drop(&mut self) {
        self.service = None;
        let client = redis::Client::open(format!("redis://127.0.0.1:{}", self.second_port));
        if let Ok(mut connection) = client.and_then(|client| client.get_connection()) {
            // The server closes the connection instead of replying.
            let _ = redis::cmd("SHUTDOWN").arg("NOSAVE").exec(&mut connection);
        }
    }
}

/// In `shown`, `...` stands for anything. White space does not count, so a page can wrap a long reply.
fn matches(shown: &str, printed: &str) -> bool {
    let [shown, printed] = [shown, printed].map(|text| text.split_whitespace().collect::<String>());
    let Some((start, shown)) = shown.split_once("...") else { return shown == printed };
    let (middle, end) = shown.rsplit_once("...").unwrap_or(("", shown));
    let Some(between) = printed.strip_prefix(start).and_then(|rest| rest.strip_suffix(end)) else {
        return false;
    };
    middle.split("...").try_fold(between, |rest, part| Some(rest.split_once(part)?.1)).is_some()
}

#[test]
fn output_that_differs_from_what_a_page_shows_is_no_match() {
    assert!(matches("{a:1,...,\n  c:3...}", "{a:1,b:2,c:3,d:4}"));
    for printed in ["", "{a:2,b:2,c:3}", "{a:1,b:2,c:4}", "{a:1,b:2,c:3} and more"] {
        assert!(!matches("{a:1,...,c:3...}", printed), "{printed}");
    }
    assert!(!matches("", "an error"));
}
