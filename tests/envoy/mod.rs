//! Standing in for envoyproxy/ratelimit.

mod counting;
mod files;
mod matching;
mod operators;
mod protocol;
mod real_envoy;

use std::fs;
use std::ops::Deref;

use serde_json::{Value, json};

use crate::support::{Project, Redis, Reply, Service, until};

/// `descriptors` is YAML, for the domain `shop`.
fn project(redis_url: &str, descriptors: &str) -> Project {
    let project = Project::new(redis_url).flags(&["--envoy-rules", "rules"]);
    fs::create_dir(project.path().join("rules")).unwrap();
    project.write("rules/shop.yaml", format!("domain: shop\ndescriptors:\n{descriptors}"));
    project
}

fn serve(project: &Project) -> Service {
    // A stated cost is forgotten when its unit ends, so no test is to straddle the end of an hour.
    until("the hour has a while to go", || jiff::Timestamp::now().as_second() % 3_600 < 3_570);
    project.serve_with(&["--timeout-ms", "20000", "--grpc-listen", "127.0.0.1:0"])
}

struct Shop {
    app: Service,
    redis: Redis,
    project: Project,
}

impl Shop {
    fn with(descriptors: &str) -> Self {
        let redis = Redis::start();
        let project = project(&redis.url(), descriptors);
        Self { app: serve(&project), redis, project }
    }
}

impl Deref for Shop {
    type Target = Service;

    fn deref(&self) -> &Service {
        &self.app
    }
}

/// Such as `status=404 user=ann`.
fn descriptor(entries: &str) -> Value {
    let entries = entries.split(' ').map(|entry| entry.split_once('=').unwrap());
    json!({ "entries": entries.map(|(key, value)| json!({ "key": key, "value": value })).collect::<Value>() })
}

fn with(mut descriptor: Value, member: &str, value: Value) -> Value {
    descriptor[member] = value;
    descriptor
}

fn ask(app: &Service, descriptors: &[Value]) -> Reply {
    app.send("POST", "/json", json!({ "domain": "shop", "descriptors": descriptors }))
}

/// One member of each status.
fn statuses(reply: &Reply, pointer: &str) -> Value {
    let all = reply.json["statuses"].as_array().unwrap_or_else(|| panic!("{}", reply.text));
    all.iter().map(|status| status.pointer(pointer).cloned()).collect()
}
