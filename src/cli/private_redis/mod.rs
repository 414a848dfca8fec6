//! The child Redis that is used when no URL is given. Any number of processes may share it.
//!
//! `data_dir` has its directory, and the file locks that keep two servers off that.

pub mod data_dir;

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::sleep;

use self::data_dir::{DataDir, Lock};

const SUPERVISION_INTERVAL: Duration = Duration::from_millis(500);
const PROGRAMS: [&str; 2] = ["redis-server", "valkey-server"];
const LOG_POLL_INTERVAL: Duration = Duration::from_millis(10);

/// While this is held, the server is started again if it dies.
pub struct PrivateRedis {
    directory: DataDir,
    user_lock: File,
    supervisor: JoinHandle<()>,
}

impl PrivateRedis {
    /// Returns once a server answers on the directory's socket.
    pub async fn join(directory: DataDir) -> anyhow::Result<Self> {
        let user_lock = Lock::User.acquire(&directory.path).await?;
        ensure_running(&directory).await?;
        let supervisor = tokio::spawn(supervise(directory.clone()));
        Ok(Self { directory, user_lock, supervisor })
    }
}

/// Stops the private Redis, if there is one, unless another process is using it.
pub async fn leave(private_redis: Option<PrivateRedis>) -> anyhow::Result<()> {
    let Some(PrivateRedis { directory, user_lock, supervisor }) = private_redis else {
        return Ok(());
    };
    // The supervisor has to be gone first, or it would start the server again.
    supervisor.abort();
    let _ = supervisor.await;
    drop(user_lock);
    // Holding this lock keeps new users waiting until the server has stopped.
    if let Some(_no_users) = Lock::NoUsers.try_acquire(&directory.path)? {
        stop(&directory).await?;
    }
    Ok(())
}

async fn supervise(directory: DataDir) {
    loop {
        sleep(SUPERVISION_INTERVAL).await;
        if is_reachable(&directory) {
            continue;
        }
        tracing::error!("the private Redis has ended; starting it again");
        if let Err(error) = ensure_running(&directory).await {
            tracing::error!(cause = format!("{error:#}"), "cannot start the private Redis");
        }
    }
}

pub fn is_reachable(directory: &DataDir) -> bool {
    UnixStream::connect(&directory.socket).is_ok()
}

/// Uses a server that can be reached, even one whose starter was killed, or else starts one.
pub async fn ensure_running(directory: &DataDir) -> anyhow::Result<()> {
    let _start_lock = Lock::Start.acquire(&directory.path).await?;
    if is_reachable(directory) {
        return Ok(());
    }
    // A server that has lost its socket may still be running, and must end before another starts.
    let mut server_lock = stop(directory).await?;
    let log_path = directory.path.join("redis.log");
    let log = File::create(&log_path)?;
    let mut child = spawn(directory, &server_lock, &log)?;
    server_lock.set_len(0)?;
    write!(server_lock, "{}", child.id().unwrap_or_default())?;
    wait_until_ready(&mut child, &log_path).await?;
    // Waiting for the child keeps it from staying on as a zombie when it ends.
    tokio::spawn(async move { child.wait().await });
    Ok(())
}

/// Ends any server that is running, and returns the server's lock once it is free.
pub async fn stop(directory: &DataDir) -> anyhow::Result<File> {
    let is_running = Lock::Server.try_acquire(&directory.path)?.is_none();
    if is_running && let Some(pid) = server_pid(directory)? {
        // On SIGTERM, Redis syncs its append-only file before it exits.
        let _ = kill_process(pid, Signal::TERM);
    }
    Lock::Server.acquire(&directory.path).await
}

fn server_pid(directory: &DataDir) -> io::Result<Option<Pid>> {
    let text = fs::read_to_string(Lock::Server.path(&directory.path))?;
    Ok(text.parse().ok().and_then(Pid::from_raw))
}

/// Runs the first of the programs that is installed.
fn spawn(directory: &DataDir, server_lock: &File, log: &File) -> anyhow::Result<Child> {
    for program in PROGRAMS {
        match command(program, directory, server_lock, log)?.spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            spawned => return spawned.with_context(|| format!("cannot run {program}")),
        }
    }
    bail!(
        "neither redis-server nor valkey-server is on PATH. Install one, version 7 or later \
         (`apt-get install redis-server`, `brew install redis`), or give --redis URL"
    )
}

fn command(
    program: &str,
    directory: &DataDir,
    server_lock: &File,
    log: &File,
) -> io::Result<Command> {
    let mut command = Command::new(program);
    command.args(["--port", "0"]);
    command.args(["--appendonly", "yes"]);
    command.args(["--save", ""]);
    command.args(["--lazyfree-lazy-expire", "yes"]);
    command.args(["--unixsocketperm", "700"]);
    command.arg("--unixsocket").arg(&directory.socket);
    command.arg("--dir").arg(&directory.path);
    // With the lock as its standard input, the server holds it for exactly as long as it lives.
    command.stdin(server_lock.try_clone()?);
    command.stdout(log.try_clone()?);
    command.stderr(log.try_clone()?);
    // A process group of its own keeps Ctrl-C from stopping it before the requests have drained.
    command.process_group(0);
    Ok(command)
}

async fn wait_until_ready(child: &mut Child, log_path: &Path) -> anyhow::Result<()> {
    loop {
        // The log is read second, so that it is complete if the server has ended.
        let exit_status = child.try_wait()?;
        let log_bytes = fs::read(log_path)?;
        let log = String::from_utf8_lossy(&log_bytes);
        if let Some(status) = exit_status {
            bail!(
                "the private Redis ended at once ({status}). {} says:\n{log}",
                log_path.display()
            );
        }
        if log.to_lowercase().contains("ready to accept connections") {
            return Ok(());
        }
        sleep(LOG_POLL_INTERVAL).await;
    }
}
