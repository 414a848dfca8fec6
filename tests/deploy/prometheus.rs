//! A real Prometheus on the shipped configuration, made quicker.

use std::fs;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use super::shipped;
use crate::support::{Client, Process, Service, free_port, until};

pub struct Prometheus {
    client: Client,
    _process: Process,
    _folder: TempDir,
}

impl Prometheus {
    pub fn scraping(service: &Service) -> Self {
        let (folder, address) = (TempDir::new().unwrap(), format!("127.0.0.1:{}", free_port()));
        let changes = [
            ("tallybit:8080", service.address.as_str()),
            ("15s", "500ms"),
            ("job_name: tallybit", "job_name: any-name"),
        ];
        for (name, changes) in [("prometheus.yml", &changes[..]), ("alerts.yml", &[])] {
            let text = shipped(&format!("deploy/prometheus/{name}"), changes);
            fs::write(folder.path().join(name), text).unwrap();
        }
        let mut command = Command::new("prometheus");
        command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]).args([
            "--web.listen-address",
            &address,
            "--log.level=error",
        ]);
        let process = Process::spawn(command.current_dir(&folder).stdout(Stdio::null()));
        let client = Client::new(&address);
        until("Prometheus is ready", || {
            client.try_send("GET", "/-/ready", "").is_ok_and(|reply| reply.status == 200)
        });
        Self { client, _process: process, _folder: folder }
    }

    /// The labels of each series in the result that holds a number.
    pub fn query(&self, expression: &str) -> Vec<Value> {
        let query = serde_urlencoded::to_string([("query", expression)]).unwrap();
        let reply = self.client.get(&format!("/api/v1/query?{query}")).ok();
        let series = reply["data"]["result"].as_array().unwrap().iter();
        series.filter(|one| one["value"][1] != "NaN").map(|one| one["metric"].clone()).collect()
    }
}
