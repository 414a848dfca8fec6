//! A real Redis. `REDIS_SERVER` names another program to run, such as `valkey-server`.

use std::process::{Command, Stdio};

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::{Process, free_port, until};

pub struct Redis {
    pub port: u16,
    pub process: Process,
    command: Command,
    _folder: TempDir,
}

impl Redis {
    pub fn program() -> String {
        std::env::var("REDIS_SERVER").unwrap_or_else(|_| "redis-server".to_owned())
    }

    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(options: &[&str]) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let mut command = Command::new(Self::program());
        command
            .args(["--bind", "127.0.0.1", "--save", "", "--port", &port.to_string()])
            .args(options);
        let process = Process::spawn(command.current_dir(&folder).stdout(Stdio::null()));
        let redis = Self { port, process, command, _folder: folder };
        redis.wait_until_up();
        redis
    }

    /// Kills it, if it runs, and starts it on the same port and folder.
    pub fn restart(&mut self) {
        self.process.kill();
        self.process = Process::spawn(&mut self.command);
        self.wait_until_up();
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn connect(&self) -> RedisResult<redis::Connection> {
        redis::Client::open(self.url())?.get_connection()
    }

    pub fn try_run<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        redis::cmd(words[0]).arg(&words[1..]).query(&mut self.connect()?)
    }

    #[track_caller]
    pub fn get<T: FromRedisValue>(&self, words: &[&str]) -> T {
        self.try_run(words).unwrap_or_else(|error| panic!("{words:?}: {error}"))
    }

    #[track_caller]
    pub fn run(&self, words: &[&str]) {
        self.get::<redis::Value>(words);
    }

    /// Sorted.
    pub fn keys(&self, pattern: &str) -> Vec<String> {
        let mut keys: Vec<String> = self.get(&["KEYS", pattern]);
        keys.sort();
        keys
    }

    fn wait_until_up(&self) {
        until("Redis answers", || match self.try_run::<String>(&["PING"]) {
            Ok(_) => true,
            Err(error) => error.code() == Some("NOAUTH"),
        });
    }
}
