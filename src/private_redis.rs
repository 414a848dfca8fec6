//! The child Redis that is used when no URL is given.
//!
//! Two servers on one directory lose data, so there are two locks. The tallybit process in charge
//! holds `owner.lock`. The server itself holds `redis.lock`, as its standard input, so that lock is
//! free only when no server is left, even one whose owner was killed.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use rustix::process::{Pid, Signal, getuid, kill_process};
use sha2::{Digest, Sha256};
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
/// macOS allows 103 bytes, and Linux 107.
const SOCKET_PATH_MAX: usize = 103;
const POLL: Duration = Duration::from_millis(10);
const ORPHAN_WAIT: Duration = Duration::from_secs(30);
const RESTART_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct DataDir {
    path: PathBuf,
    socket: PathBuf,
}

/// A running server, which is started again if it dies.
pub struct PrivateRedis {
    stop: oneshot::Sender<()>,
    supervisor: JoinHandle<()>,
}

impl DataDir {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let created = DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(path)
            .and_then(|()| path.canonicalize());
        let path =
            created.with_context(|| format!("cannot use the data directory {}", path.display()))?;
        let mut socket = path.join("run/redis.sock");
        if socket.as_os_str().len() > SOCKET_PATH_MAX {
            let hash = Sha256::digest(path.as_os_str().as_encoded_bytes());
            socket = format!("/tmp/tallybit-{}/redis.sock", hex::encode(&hash[..8])).into();
        }
        let folder = socket.parent().expect("the socket is in a folder");
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let metadata = folder.symlink_metadata()?;
        let is_ours = metadata.is_dir()
            && (metadata.uid() == getuid().as_raw()
                || getuid().is_root() && folder.starts_with(&path));
        ensure!(is_ours, "{} belongs to another user", folder.display());
        fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
        Ok(Self { path, socket })
    }

    pub fn url(&self) -> String {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/');
        format!(
            "redis+unix://{}",
            percent_encode(self.socket.as_os_str().as_encoded_bytes(), ESCAPED)
        )
    }

    /// Returns once the server has loaded its data, or `None` if another process is in charge.
    pub async fn start(&self) -> anyhow::Result<Option<PrivateRedis>> {
        let Some(ownership) = self.try_lock("owner.lock")? else { return Ok(None) };
        let (child, (stop, stopped)) = (self.spawn().await?, oneshot::channel());
        let supervisor = tokio::spawn(self.clone().supervise(child, stopped, ownership));
        Ok(Some(PrivateRedis { stop, supervisor }))
    }

    async fn supervise(
        self,
        mut child: Child,
        mut stopped: oneshot::Receiver<()>,
        _ownership: File,
    ) {
        loop {
            tokio::select! {
                _ = &mut stopped => break,
                _ = child.wait() => tracing::error!("the private Redis has ended; starting it again"),
            }
            sleep(RESTART_PAUSE).await;
            match self.spawn().await {
                Ok(next) => child = next,
                Err(error) => {
                    tracing::error!(cause = format!("{error:#}"), "cannot start the private Redis")
                }
            }
        }
        // On SIGTERM, Redis syncs its append-only file before it exits.
        terminate(child.id());
        let _ = child.wait().await;
    }

    async fn spawn(&self) -> anyhow::Result<Child> {
        let (mut lock, log_path) = (self.outlast_orphan().await?, self.path.join("redis.log"));
        let log = File::create(&log_path)?;
        let mut child = self.launch(&lock, &log)?;
        lock.set_len(0)?;
        write!(lock, "{}", child.id().unwrap_or_default())?;
        loop {
            let ended = child.try_wait()?;
            let log = String::from_utf8_lossy(&fs::read(&log_path)?).into_owned();
            if let Some(status) = ended {
                bail!(
                    "the private Redis ended at once ({status}). {} says:\n{log}",
                    log_path.display()
                );
            } else if log.to_lowercase().contains("ready to accept connections") {
                return Ok(child);
            }
            sleep(POLL).await;
        }
    }

    fn launch(&self, lock: &File, log: &File) -> anyhow::Result<Child> {
        for program in PROGRAMS {
            let mut command = Command::new(program);
            command.args([
                "--port",
                "0",
                "--appendonly",
                "yes",
                "--save",
                "",
                "--unixsocketperm",
                "700",
            ]);
            command.arg("--unixsocket").arg(&self.socket).arg("--dir").arg(&self.path);
            command
                .stdin(Stdio::from(lock.try_clone()?))
                .stdout(log.try_clone()?)
                .stderr(log.try_clone()?);
            // Its own group keeps Ctrl-C from stopping it before the requests have drained.
            match command.process_group(0).spawn() {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                child => return child.with_context(|| format!("cannot run {program}")),
            }
        }
        bail!(
            "neither redis-server nor valkey-server is on PATH. Install one, version 7 or later \
             (`apt-get install redis-server`, `brew install redis`), or give --redis URL"
        )
    }

    /// Takes the server's lock, first stopping a server that still holds it.
    async fn outlast_orphan(&self) -> anyhow::Result<File> {
        let (give_up, mut signalled) = (Instant::now() + ORPHAN_WAIT, false);
        loop {
            if let Some(lock) = self.try_lock("redis.lock")? {
                return Ok(lock);
            }
            let pid = fs::read_to_string(self.path.join("redis.lock"))?;
            ensure!(
                Instant::now() < give_up,
                "an earlier Redis (process {pid}) still uses {}",
                self.path.display()
            );
            if !std::mem::replace(&mut signalled, true) {
                tracing::warn!(pid, "stopping the Redis that an earlier run left behind");
                terminate(pid.parse().ok());
            }
            sleep(POLL).await;
        }
    }

    fn try_lock(&self, name: &str) -> anyhow::Result<Option<File>> {
        let path = self.path.join(name);
        let file = File::options().read(true).append(true).create(true).open(&path);
        let file = file.with_context(|| format!("cannot open {}", path.display()))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }
}

impl PrivateRedis {
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.supervisor.await;
    }
}

fn terminate(pid: Option<u32>) {
    if let Some(pid) = pid.and_then(|pid| Pid::from_raw(pid.try_into().ok()?)) {
        let _ = kill_process(pid, Signal::TERM);
    }
}
