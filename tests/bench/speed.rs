//! Requests a second beside Webdis, a C proxy that does one bare `BITFIELD` for each request.

use std::process::{Command, Stdio};

use serde_json::json;

use crate::support::{Client, Process, Project, Redis, free_port, run as run_command, until};
use crate::{chart, info, peak_megabytes, verdict};

const ROUNDS: usize = 5;
const SECONDS: &str = "3";
const LIKE: &str = "/posts/ID/stats/likes:incr";
const BITFIELD: &str = "/BITFIELD/post:ID/INCRBY/u32/32/1";
const HIT: &str = "/ratelimit/ID";

struct Load {
    name: &'static str,
    connections: &'static str,
    /// For `load.lua`.
    arguments: &'static [&'static str],
}

const LOADS: [Load; 10] = [
    Load { name: "Webdis, one thread", connections: "64", arguments: &["GET", BITFIELD, "10000"] },
    Load { name: "Webdis, two threads", connections: "64", arguments: &["GET", BITFIELD, "10000"] },
    Load { name: "/healthz", connections: "64", arguments: &["GET", "/healthz", "10000"] },
    Load { name: "likes:incr", connections: "64", arguments: &["POST", LIKE, "10000"] },
    Load { name: "/ratelimit", connections: "64", arguments: &["GET", HIT, "10000"] },
    Load { name: "likes:incr, one id", connections: "64", arguments: &["POST", LIKE, "1"] },
    Load { name: "/ratelimit, one id", connections: "64", arguments: &["GET", HIT, "1"] },
    Load {
        name: "likes:incr, 1,000 connections",
        connections: "1000",
        arguments: &["POST", LIKE, "10000"],
    },
    Load {
        name: "/ratelimit, 1,000 connections",
        connections: "1000",
        arguments: &["GET", HIT, "10000"],
    },
    Load {
        name: ":batchUpdate of 100",
        connections: "64",
        arguments: &["POST", "/posts/stats:batchUpdate", "10000", "100"],
    },
];

#[derive(Clone, Copy)]
struct Figures {
    rate: f64,
    p99_ms: f64,
    /// CPU microseconds a request.
    service: f64,
    redis: f64,
}

pub fn run() {
    let redis = Redis::start();
    let project = Project::new(&redis.url());
    let app = project.serve_with(&[]);
    let webdis = [1, 2].map(|threads| start_webdis(&project, &redis, threads));

    let mut rounds: [Vec<Figures>; LOADS.len()] = Default::default();
    for _ in 0..ROUNDS {
        for (position, load) in LOADS.iter().enumerate() {
            // So that each of the 10,000 ids stays within the default policy's limit.
            redis.run(&[
                "EVAL",
                "for _, key in ipairs(redis.call('KEYS', 'tb:rl:*')) do redis.call('DEL', key) end",
                "0",
            ]);
            let proxy = webdis.get(position).map(|(process, address)| (address, process));
            let (address, process) = proxy.unwrap_or((&app.address, &app.process));
            rounds[position].push(measure(load, address, process, &redis));
        }
    }
    for status in ["503", "504"] {
        assert_eq!(app.metric("tallybit_http_requests_total", &[("status", status)]), Some(0.));
    }
    let medians = rounds.each_ref().map(|rounds| medians(rounds));

    println!(
        "| Load | Requests a second | Lowest to highest | p99, ms | Service CPU, µs | Redis CPU, µs |"
    );
    println!("|---|--:|--:|--:|--:|--:|");
    for ((load, rounds), Figures { rate, p99_ms, service, redis }) in
        LOADS.iter().zip(&rounds).zip(medians)
    {
        let rates = rounds.iter().map(|round| round.rate);
        let (lowest, highest) = (rates.clone().fold(f64::MAX, f64::min), rates.fold(0., f64::max));
        println!(
            "| {} | {rate:.0} | {lowest:.0} to {highest:.0} | {p99_ms:.1} | {service:.1} | {redis:.1} |",
            load.name
        );
    }
    print_targets(medians, peak_megabytes(app.process.id()).unwrap());
    chart::save(
        &LOADS
            .iter()
            .zip(medians)
            .map(|(load, figures)| (load.name, figures.rate))
            .collect::<Vec<_>>()[..9],
    );
}

fn print_targets(medians: [Figures; LOADS.len()], megabytes: f64) {
    let [one, two, health, like, hit, hot_like, hot_hit, many_likes, many_hits, batch] = medians;
    let webdis = if one.rate > two.rate { one } else { two };
    println!("\n| Ratio | Measured | Target | |\n|---|--:|---|---|");
    let at_least = |name, ratio: f64, target| {
        println!("| {name} | {ratio:.2} | at least {target} | {} |", verdict(ratio >= target))
    };
    let a_third = |name, ratio: f64| {
        println!("| {name} | {ratio:.2} | at most 1/3 | {} |", verdict(ratio * 3. <= 1.))
    };
    at_least("likes:incr to the faster Webdis", like.rate / webdis.rate, 1.1);
    at_least("likes:incr to /healthz", like.rate / health.rate, 0.65);
    at_least("/ratelimit to the faster Webdis", hit.rate / webdis.rate, 1.1);
    at_least("likes:incr, one id to many", hot_like.rate / like.rate, 1.);
    a_third("The same, in Redis CPU", hot_like.redis / like.redis);
    at_least("/ratelimit, one id to many", hot_hit.rate / hit.rate, 1.);
    a_third("The same, in Redis CPU", hot_hit.redis / hit.redis);
    at_least("Increments in batches to single ones", batch.rate * 100. / like.rate, 3.);
    at_least("likes:incr, 1,000 connections to 64", many_likes.rate / like.rate, 0.8);
    at_least("/ratelimit, 1,000 connections to 64", many_hits.rate / hit.rate, 0.8);
    println!(
        "| Peak resident memory, MB | {megabytes:.0} | under 100 | {} |",
        verdict(megabytes < 100.)
    );
}

fn start_webdis(project: &Project, redis: &Redis, threads: u8) -> (Process, String) {
    let port = free_port();
    let config = json!({
        "redis_host": "127.0.0.1", "redis_port": redis.port, "http_host": "127.0.0.1", "http_port": port,
        "threads": threads, "pool_size": threads, "daemonize": false, "verbosity": 0, "logfile": project.path().join("webdis.log"),
    });
    let config = project.write(&format!("webdis-{threads}.json"), config.to_string());
    let (webdis, address) = (
        Process::spawn(
            Command::new("webdis").arg(config).stdout(Stdio::null()).stderr(Stdio::null()),
        ),
        format!("127.0.0.1:{port}"),
    );
    until("Webdis answers", || {
        Client::new(&address).try_send("GET", "/PING", "").is_ok_and(|reply| reply.status == 200)
    });
    (webdis, address)
}

fn measure(load: &Load, address: &str, service: &Process, redis: &Redis) -> Figures {
    let cpu = || (cpu_seconds(service), info(redis, "used_cpu_sys") + info(redis, "used_cpu_user"));
    let mut wrk = Command::new("wrk");
    wrk.args([
        "-t1",
        "-c",
        load.connections,
        "-d",
        SECONDS,
        "-s",
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/load.lua"),
    ]);
    let before = cpu();
    let printed =
        run_command(wrk.arg(format!("http://{address}")).arg("--").args(load.arguments)).ok();
    let after = cpu();

    let numbers: Vec<f64> =
        printed.lines().last().unwrap().split('\t').map(|number| number.parse().unwrap()).collect();
    let [requests, microseconds, p99, refused, broken] = numbers[..] else { panic!("{printed}") };
    // One id is soon over its limit, and the rest of that load is 429s.
    assert!(
        broken == 0. && (refused == 0. || load.arguments == ["GET", HIT, "1"]),
        "{}: {printed}",
        load.name
    );
    Figures {
        rate: requests / microseconds * 1e6,
        p99_ms: p99 / 1e3,
        service: (after.0 - before.0) / requests * 1e6,
        redis: (after.1 - before.1) / requests * 1e6,
    }
}

/// User and system time. `/proc` counts both in hundredths of a second.
fn cpu_seconds(process: &Process) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.id())).unwrap();
    stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<f64>().unwrap() / 100.).sum()
}

fn medians(rounds: &[Figures]) -> Figures {
    let median = |figure: fn(&Figures) -> f64| {
        let mut values: Vec<_> = rounds.iter().map(figure).collect();
        values.sort_by(f64::total_cmp);
        values[values.len() / 2]
    };
    Figures {
        rate: median(|f| f.rate),
        p99_ms: median(|f| f.p99_ms),
        service: median(|f| f.service),
        redis: median(|f| f.redis),
    }
}
