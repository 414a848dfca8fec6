//! Envoy's decisions a second over gRPC, beside the same over HTTP.

use std::fs;
use std::slice;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::runtime::Builder;

use crate::speed::loads::{FIRST_ID, HIT, IDS, Load};
use crate::speed::wrk::{self, cpu_seconds};
use crate::support::grpc::{Channel, SHOULD_RATE_LIMIT, descriptor, request};
use crate::support::{Project, Redis, Service, policy};
use crate::{median, verdict};

const ROUNDS: usize = 5;
const ROUND: Duration = Duration::from_secs(3);
/// As many calls at once as `wrk` has connections, on one connection, as from one of Envoy's workers.
const CALLS: usize = 64;
const NAMES: [&str; 3] = ["default", "second", "third"];
const RATIO_MIN: f64 = 0.7;

pub fn run() {
    let redis = Redis::start();
    let config = NAMES.map(|name| policy(name, &[(100, 60)], "")).concat();
    let project = Project::new(&redis.url()).config(&config).flags(&["--envoy-rules", "rules"]);
    let rules = NAMES.map(|name| {
        format!("- {{ key: {name}, rate_limit: {{ unit: minute, requests_per_unit: 100 }} }}\n")
    });
    fs::create_dir(project.path().join("rules")).unwrap();
    project.write("rules/bench.yaml", format!("domain: bench\ndescriptors:\n{}", rules.concat()));
    let app = project.serve_with(&["--grpc-listen", "127.0.0.1:0"]);

    println!(
        "| Descriptors | gRPC a second | Service CPU, µs | HTTP a second | Service CPU, µs | Ratio | At least {RATIO_MIN} |"
    );
    println!("|---|--:|--:|--:|--:|--:|---|");
    let checks = Load { name: "three checks", method: "POST", path: "/ratelimit", ..HIT };
    for (count, load) in [(1, HIT), (3, checks)] {
        let round = |_| {
            let (rate, cpu) = grpc_round(&app, &NAMES[..count]);
            let http = wrk::measure(&load, &app.address, &app.process, slice::from_ref(&redis));
            [rate, cpu, http.rate, http.service, rate / http.rate]
        };
        let rounds: Vec<_> = (0..ROUNDS).map(round).collect();
        let [rate, cpu, http_rate, http_cpu, ratio] =
            std::array::from_fn(|column| median(rounds.iter().map(|round| round[column])));
        let met = verdict(ratio >= RATIO_MIN);
        println!(
            "| {count} | {rate:.0} | {cpu:.1} | {http_rate:.0} | {http_cpu:.1} | {ratio:.2} | {met} |"
        );
    }
    assert_eq!(app.metric("tallybit_envoy_decisions_total", &[("decision", "denied")]), Some(0.));
}

/// Returns the rate, and the service's CPU microseconds for a call.
fn grpc_round(app: &Service, keys: &[&str]) -> (f64, f64) {
    let message = |index: u32| {
        let id = (FIRST_ID + index * 7_919 % IDS).to_string();
        request("bench", &keys.iter().map(|key| descriptor(key, &id)).collect::<Vec<_>>())
    };
    let messages: Vec<_> = (0..IDS).map(message).collect();
    let runtime = Builder::new_current_thread().enable_all().build().unwrap();
    let channel = runtime.block_on(Channel::open(&app.grpc_address()));

    let (start, cpu_before) = (Instant::now(), cpu_seconds(&app.process));
    let caller = async |first| {
        let mut calls = 0.;
        for message in messages
            .iter()
            .skip(first)
            .step_by(CALLS)
            .cycle()
            .take_while(|_| start.elapsed() < ROUND)
        {
            assert_eq!(channel.call(SHOULD_RATE_LIMIT, message).await.code, 0);
            calls += 1.;
        }
        calls
    };
    let calls: f64 = runtime.block_on(join_all((0..CALLS).map(caller))).into_iter().sum();
    (calls / start.elapsed().as_secs_f64(), (cpu_seconds(&app.process) - cpu_before) / calls * 1e6)
}
