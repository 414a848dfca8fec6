//! The private Redis's directory, and the place of its socket.
//!
//! Two servers on one directory lose data, so file locks decide which process does what.
//!
//! | File | Held by |
//! |---|---|
//! | `redis.lock` | The server itself, as its standard input. It is free only when no server is left |
//! | `start.lock` | Whoever is looking for the server, or starting it |
//! | `users.lock` | All its users together. The last to leave stops the server |
//! | `serve.lock` | The one `serve` |

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use rustix::process::getuid;
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};

/// macOS allows 103 bytes in a socket's path, and Linux 107.
const SOCKET_PATH_MAX: usize = 103;
const OWNER_ONLY: u32 = 0o700;
const ESCAPED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/');
/// This is long enough for a server to load, or to sync, a large file.
const WAIT_MAX: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

#[derive(Clone)]
pub struct DataDir {
    pub(super) path: PathBuf,
    pub(super) socket: PathBuf,
}

impl DataDir {
    /// Creates the directory if it is missing.
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let path = create_private_folder(path)
            .and_then(|()| path.canonicalize())
            .with_context(|| format!("cannot use the data directory {}", path.display()))?;
        let socket = socket_path(&path);
        let socket_folder = socket.parent().expect("the socket is in a folder");
        secure_socket_folder(socket_folder, &path)?;
        Ok(Self { path, socket })
    }

    /// Whether a server has ever run in `path`. Each one makes this folder as it starts.
    pub fn has_been_used(path: &Path) -> bool {
        path.join("appendonlydir").is_dir()
    }

    pub fn url(&self) -> String {
        let socket = self.socket.as_os_str().as_encoded_bytes();
        format!("redis+unix://{}", percent_encode(socket, ESCAPED_IN_URL))
    }

    /// Keeps any other `serve` out for as long as the file is held.
    pub fn lock_for_serving(&self) -> anyhow::Result<File> {
        Lock::Serve.try_acquire(&self.path)?.with_context(|| {
            format!(
                "another tallybit is serving from {}. Stop it, choose another --data-dir, or let \
                 both share a Redis with --redis URL",
                self.path.display()
            )
        })
    }
}

fn create_private_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(path)
}

/// The socket is in the data directory, unless that would make its path too long.
fn socket_path(data_dir: &Path) -> PathBuf {
    let inside = data_dir.join("run/redis.sock");
    if inside.as_os_str().len() <= SOCKET_PATH_MAX {
        return inside;
    }
    let hash = Sha256::digest(data_dir.as_os_str().as_encoded_bytes());
    format!("/tmp/tallybit-{}/redis.sock", hex::encode(&hash[..8])).into()
}

/// The server has no password, so only its owner may reach the socket. Anyone can make a folder in
/// `/tmp` beforehand, so even root trusts another user's folder only inside the data directory.
fn secure_socket_folder(folder: &Path, data_dir: &Path) -> anyhow::Result<()> {
    create_private_folder(folder)?;
    let metadata = folder.symlink_metadata()?;
    let user = getuid();
    let is_owner = metadata.uid() == user.as_raw();
    let is_root_in_data_dir = user.is_root() && folder.starts_with(data_dir);
    ensure!(
        metadata.is_dir() && (is_owner || is_root_in_data_dir),
        "{} belongs to another user",
        folder.display()
    );
    fs::set_permissions(folder, Permissions::from_mode(OWNER_ONLY))?;
    Ok(())
}

/// A lock is held for as long as the file that was returned for it stays open.
#[derive(Clone, Copy, PartialEq)]
pub enum Lock {
    /// Its file also holds the server's process id.
    Server,
    Start,
    /// One share of `users.lock`.
    User,
    /// All of `users.lock`, which is to be had only when no user is left.
    NoUsers,
    Serve,
}

impl Lock {
    pub fn path(self, directory: &Path) -> PathBuf {
        directory.join(match self {
            Self::Server => "redis.lock",
            Self::Start => "start.lock",
            Self::User | Self::NoUsers => "users.lock",
            Self::Serve => "serve.lock",
        })
    }

    /// Waits for the lock.
    pub async fn acquire(self, directory: &Path) -> anyhow::Result<File> {
        let deadline = Instant::now() + WAIT_MAX;
        loop {
            if let Some(file) = self.try_acquire(directory)? {
                return Ok(file);
            }
            ensure!(
                Instant::now() < deadline,
                "another process still holds {}",
                self.path(directory).display()
            );
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Returns `None` if another process holds the lock.
    pub fn try_acquire(self, directory: &Path) -> anyhow::Result<Option<File>> {
        let path = self.path(directory);
        let opened = File::options().read(true).append(true).create(true).open(&path);
        let file = opened.with_context(|| format!("cannot open {}", path.display()))?;
        let locked = if self == Self::User { file.try_lock_shared() } else { file.try_lock() };
        match locked {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }
}
