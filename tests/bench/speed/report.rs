//! Prints the tables. A ratio is taken within each round, because the machine's speed drifts.

use std::collections::BTreeMap;

use super::chart;
use super::loads::{
    BATCH, CLUSTER_HIT, CLUSTER_LIKE, CROWDED_LIKE, HEALTH, HIT, HOT_HIT, HOT_LIKE, LIKE, LOADS,
    Load, PACKED_LIKE, READ, WEBDIS_ONE, WEBDIS_TWO,
};
use super::wrk::Figures;
use crate::{median, verdict};

/// Each round's figures, by the name of the load.
pub type Rounds = BTreeMap<&'static str, Vec<Figures>>;

type Measure = fn(&Figures) -> f64;
const RATE: Measure = |figures| figures.rate;
const REDIS_CPU: Measure = |figures| figures.redis;

pub fn print_figures(rounds: &Rounds) {
    println!(
        "| Load | Requests a second | Lowest to highest | Median, ms | p99, ms | Service CPU, µs \
         | Redis CPU, µs |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    for Load { name, .. } in LOADS {
        let of = |measure: Measure| median(rounds[name].iter().map(measure));
        let lowest = rounds[name].iter().map(RATE).fold(f64::MAX, f64::min);
        let highest = rounds[name].iter().map(RATE).fold(0., f64::max);
        println!(
            "| {name} | {:.0} | {lowest:.0} to {highest:.0} | {:.2} | {:.2} | {:.1} | {:.1} |",
            of(RATE),
            of(|figures| figures.p50_ms),
            of(|figures| figures.p99_ms),
            of(|figures| figures.service),
            of(REDIS_CPU),
        );
    }
}

pub fn print_targets(rounds: &Rounds, megabytes: f64) {
    let compare =
        |measure, load: Load, other: Load| ratio(measure, &rounds[load.name], &rounds[other.name]);
    let webdis = if compare(RATE, WEBDIS_ONE, WEBDIS_TWO) > 1. { WEBDIS_ONE } else { WEBDIS_TWO };
    let at_least = |name, ratio: f64, target| {
        println!("| {name} | {ratio:.2} | at least {target} | {} |", verdict(ratio >= target))
    };
    let at_most = |name, ratio: f64, target| {
        println!("| {name} | {ratio:.2} | at most {target} | {} |", verdict(ratio <= target))
    };
    println!("\n| Ratio | Measured | Target | |\n|---|--:|---|---|");
    at_least("likes:incr to the faster Webdis", compare(RATE, LIKE, webdis), 1.15);
    at_least("/ratelimit to the faster Webdis", compare(RATE, HIT, webdis), 1.15);
    at_least("likes:incr to /healthz", compare(RATE, LIKE, HEALTH), 0.5);
    at_least("/ratelimit to /healthz", compare(RATE, HIT, HEALTH), 0.5);
    at_least("likes:incr, packed to keyed", compare(RATE, PACKED_LIKE, LIKE), 0.8);
    at_least("The same with all records active", compare(RATE, CROWDED_LIKE, LIKE), 0.8);
    at_least("Increments in batches to single ones", compare(RATE, BATCH, LIKE) * 100., 3.);
    at_most("Redis CPU of likes:incr, one id to many", compare(REDIS_CPU, HOT_LIKE, LIKE), 0.33);
    at_most("The same of /ratelimit", compare(REDIS_CPU, HOT_HIT, HIT), 0.33);
    at_most(
        "Redis CPU of likes:incr, Cluster to one node",
        compare(REDIS_CPU, CLUSTER_LIKE, LIKE),
        2.5,
    );
    at_most("The same of /ratelimit", compare(REDIS_CPU, CLUSTER_HIT, HIT), 2.5);
    at_most("Peak resident memory, MB", megabytes, 100.);
}

pub fn print_comparison(current: &Rounds, baseline: &Rounds) {
    println!("\n| This build to the baseline | Requests a second | Redis CPU |");
    println!("|---|--:|--:|");
    for Load { name, .. } in LOADS.iter().filter(|load| baseline.contains_key(load.name)) {
        let [rate, redis] =
            [RATE, REDIS_CPU].map(|measure| ratio(measure, &current[name], &baseline[name]));
        println!("| {name} | {rate:.2} | {redis:.2} |");
    }
}

pub fn save_chart(rounds: &Rounds) {
    let loads =
        [WEBDIS_ONE, WEBDIS_TWO, HEALTH, LIKE, PACKED_LIKE, HIT, READ, CLUSTER_LIKE, CLUSTER_HIT];
    chart::save(&loads.map(|load| (load.name, median(rounds[load.name].iter().map(RATE)))));
}

fn ratio(measure: Measure, rounds: &[Figures], others: &[Figures]) -> f64 {
    median(rounds.iter().zip(others).map(|(round, other)| measure(round) / measure(other)))
}
