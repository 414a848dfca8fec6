//! Replicas, and a Sentinel that promotes them.

use std::collections::HashMap;
use std::process::{Command, Stdio};

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::node_id;
use crate::support::{Cluster, Process, Redis, free_port, until};

/// Returns once it has copied `primary`.
pub fn replica_of(primary: &Redis) -> Redis {
    primary.run(&["CONFIG", "SET", "repl-diskless-sync-delay", "0"]);
    let replica = Redis::with(&["--replicaof", "127.0.0.1", &primary.port.to_string()]);
    wait_until_copied(primary);
    replica
}

/// Gives the first node a replica, which becomes the fourth.
pub fn cluster_with_a_replica() -> Cluster {
    let options = ["--repl-diskless-sync-delay", "0"];
    let mut cluster = Cluster::with(&options);
    cluster.join(&options, |_| {});
    cluster.wait_until_whole();
    cluster.nodes[3].run(&["CLUSTER", "REPLICATE", &node_id(&cluster.nodes[0])]);
    wait_until_copied(&cluster.nodes[0]);
    let primary = node_id(&cluster.nodes[0]);
    until("every node knows the replica", || {
        let replicas = |node: &Redis| node.get::<Vec<String>>(&["CLUSTER", "REPLICAS", &primary]);
        cluster.nodes.iter().all(|node| replicas(node).len() == 1)
    });
    cluster
}

/// Waits until a replica has all that `primary` now holds.
pub fn wait_until_copied(primary: &Redis) {
    // `WAIT` covers only what its own connection has sent, and `PUBLISH` suits any node.
    let mut probe = redis::pipe();
    probe.cmd("PUBLISH").arg(&["probe", ""]).ignore().cmd("WAIT").arg(&[1, 100]);
    let is_confirmed = || probe.query::<(u32,)>(&mut primary.connect().unwrap()).unwrap().0 > 0;
    // A probe from before the first replica came is in no stream, and counts once the snapshot is sent.
    until("a replica has been sent a snapshot", is_confirmed);
    until("a replica has caught up", is_confirmed);
}

/// One Sentinel with a quorum of one, so that no election can be split. Its group is `main`.
pub struct Sentinel {
    pub port: u16,
    pub process: Process,
    url: String,
    _folder: TempDir,
}

impl Sentinel {
    pub fn watching(primary: &Redis) -> Self {
        Self::with(primary.port, None, &[])
    }

    pub fn with(primary_port: u16, password: Option<&str>, options: &[&str]) -> Self {
        let (port, folder) = (free_port(), TempDir::new().unwrap());
        let mut config = format!(
            "bind 127.0.0.1\nport {port}\nsentinel monitor main 127.0.0.1 {primary_port} 1\n\
             sentinel down-after-milliseconds main 600000\n"
        );
        config.extend(password.map(|password| format!("requirepass {password}\n")));
        std::fs::write(folder.path().join("sentinel.conf"), config).unwrap();
        let mut command = Command::new(Redis::program());
        command.args(["./sentinel.conf", "--sentinel"]).args(options);
        let process = Process::spawn(command.current_dir(&folder).stdout(Stdio::null()));
        let url = format!("redis://:{}@127.0.0.1:{port}", password.unwrap_or_default());
        let sentinel = Self { port, process, url, _folder: folder };
        until("the Sentinel answers", || sentinel.ask::<()>(&["MASTER", "main"]).is_ok());
        sentinel
    }

    /// The first Sentinel that it names is down.
    pub fn url(&self) -> String {
        format!("redis+sentinel://127.0.0.1:{},127.0.0.1:{}/main", free_port(), self.port)
    }

    pub fn ask<T: FromRedisValue>(&self, words: &[&str]) -> RedisResult<T> {
        let mut connection = redis::Client::open(&*self.url)?.get_connection()?;
        redis::cmd("SENTINEL").arg(words).query(&mut connection)
    }

    pub fn wait_until_it_knows_a_replica(&self) {
        until("the Sentinel knows a replica", || {
            let replicas: Vec<HashMap<String, String>> = self.ask(&["REPLICAS", "main"]).unwrap();
            replicas.iter().any(|it| it["flags"] == "slave" && it["master-link-status"] == "ok")
        });
    }

    pub fn wait_until_it_names(&self, primary: &Redis) {
        until("the Sentinel names the new primary", || {
            let address = self.ask::<(String, u16)>(&["GET-MASTER-ADDR-BY-NAME", "main"]);
            address.unwrap().1 == primary.port
        });
    }
}
