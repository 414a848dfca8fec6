//! Requests a second beside Webdis, a C proxy that does one bare `BITFIELD` for each request.
//!
//! With `BASELINE=/path/to/tallybit`, that build takes part in the same rounds and is compared.

mod chart;
mod distance;
pub mod loads;
mod report;
pub mod wrk;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::slice;
use std::time::Duration;

use serde_json::json;

use self::distance::at_a_distance;
use self::loads::{FIRST_ID, IDS, LOADS, Load, Site};
use self::report::Rounds;
use crate::peak_megabytes;
use crate::support::{Client, Cluster, Process, Project, Redis, Service, free_port, until};

const ROUNDS: usize = 5;
const ROUND_TRIP: Duration = Duration::from_millis(2);
const POSTS_FILE: &str = include_str!("../../../migrations/0001_posts_stats.toml");

struct Servers {
    redis: Redis,
    cluster: Cluster,
    distant_url: String,
}

/// A build of tallybit, with an instance for each site that it serves.
struct Build {
    instances: BTreeMap<Site, (Service, Project)>,
    rounds: Rounds,
}

struct Webdis {
    process: Process,
    address: String,
    _folder: Project,
}

pub fn run() {
    let servers = Servers::start();
    let webdis =
        BTreeMap::from([1, 2].map(|threads| (threads, Webdis::start(&servers.redis, threads))));
    let mut current = Build::start(&servers, |project| project);
    for load in &LOADS {
        if let Site::Packed { records } = load.site {
            current.serve(load.site, packed_project(&servers.redis, records));
        }
    }
    let mut baseline = std::env::var_os("BASELINE").map(|path| {
        // The namespace is as long as the default one, so that both builds have keys of one size.
        Build::start(&servers, |project| {
            project.flags(&["--namespace", "bl"]).program(Path::new(&path))
        })
    });

    for round in 0..ROUNDS {
        for load in &LOADS {
            if let Site::Webdis { threads } = load.site {
                let Webdis { process, address, .. } = &webdis[&threads];
                let figures = wrk::measure(load, address, process, servers.of(load.site));
                current.rounds.entry(load.name).or_default().push(figures);
            }
            let mut builds = vec![&mut current];
            builds.extend(&mut baseline);
            // The order alternates, so that neither build always runs in the other's wake.
            if round % 2 == 1 {
                builds.reverse();
            }
            for build in builds {
                build.measure(load, &servers);
            }
        }
    }

    let (service, _) = &current.instances[&Site::OneNode];
    report::print_figures(&current.rounds);
    report::print_targets(&current.rounds, peak_megabytes(service.process.id()).unwrap());
    report::save_chart(&current.rounds);
    current.assert_no_failure();
    if let Some(baseline) = baseline {
        report::print_comparison(&current.rounds, &baseline.rounds);
    }
}

fn packed_project(redis: &Redis, records: u32) -> Project {
    let file = format!("storage = \"packed\"\nexpected_records = {records}\n{POSTS_FILE}");
    let namespace = format!("p{}", records / IDS);
    let project = Project::new(&redis.url()).layouts(&[file]).flags(&["--namespace", &namespace]);
    let rows: String = (FIRST_ID..FIRST_ID + records).map(|id| format!("{id},100,1\n")).collect();
    project.write("posts.csv", format!("id,views,likes\n{rows}"));
    project.run(&["import", "posts/stats", "posts.csv"]).ok();
    project
}

impl Servers {
    fn start() -> Self {
        let redis = Redis::start();
        Self { distant_url: at_a_distance(&redis, ROUND_TRIP), redis, cluster: Cluster::start() }
    }

    fn of(&self, site: Site) -> &[Redis] {
        if site == Site::Cluster { &self.cluster.nodes } else { slice::from_ref(&self.redis) }
    }
}

impl Build {
    fn start(servers: &Servers, adapt: impl Fn(Project) -> Project) -> Self {
        let mut build = Self { instances: BTreeMap::new(), rounds: Rounds::new() };
        build.serve(Site::OneNode, adapt(Project::new(&servers.redis.url())));
        build.serve(Site::Cluster, adapt(Project::new(&servers.cluster.url())));
        build.serve(Site::Distant, adapt(Project::new(&servers.distant_url)));
        build
    }

    fn serve(&mut self, site: Site, project: Project) {
        self.instances.insert(site, (project.serve_with(&[]), project));
    }

    /// Does nothing if the build does not serve the load's site.
    fn measure(&mut self, load: &Load, servers: &Servers) {
        if let Some((service, _)) = self.instances.get(&load.site) {
            let figures =
                wrk::measure(load, &service.address, &service.process, servers.of(load.site));
            self.rounds.entry(load.name).or_default().push(figures);
        }
    }

    fn assert_no_failure(&self) {
        for (service, _) in self.instances.values() {
            for status in ["503", "504"] {
                let count = service.metric("tallybit_http_requests_total", &[("status", status)]);
                assert_eq!(count, Some(0.));
            }
        }
    }
}

impl Webdis {
    fn start(redis: &Redis, threads: u8) -> Self {
        let folder = Project::without_redis();
        let port = free_port();
        let config = json!({
            "redis_host": "127.0.0.1",
            "redis_port": redis.port,
            "http_host": "127.0.0.1",
            "http_port": port,
            "threads": threads,
            "pool_size": threads,
            "daemonize": false,
            "verbosity": 0,
            "logfile": folder.path().join("webdis.log"),
        });
        let mut command = Command::new("webdis");
        command.arg(folder.write("webdis.json", config.to_string()));
        let process = Process::spawn(command.stdout(Stdio::null()).stderr(Stdio::null()));
        let address = format!("127.0.0.1:{port}");
        until("Webdis answers", || {
            Client::new(&address)
                .try_send("GET", "/PING", "")
                .is_ok_and(|reply| reply.status == 200)
        });
        Self { process, address, _folder: folder }
    }
}
