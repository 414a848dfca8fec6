//! The alert rules: on made-up series under `promtool`, and on a real service under Prometheus.

use std::collections::BTreeSet;
use std::process::Command;

use super::prometheus::Prometheus;
use super::{in_checkout, shipped};
use crate::support::{Project, Redis, layout, run, until};

const RULES: &str = "deploy/prometheus/alerts.yml";
const CASES: [&str; 3] = [
    "tests/deploy/rules/counters.yml",
    "tests/deploy/rules/service.yml",
    "tests/deploy/rules/store.yml",
];

#[test]
fn the_rules_fire_and_stay_silent_as_their_cases_say() {
    run(Command::new("promtool").args(["test", "rules"]).args(CASES.map(in_checkout))).ok();
}

#[test]
fn every_alert_has_a_runbook_a_silent_case_and_a_firing_case() {
    let (rules, runbooks) = (shipped(RULES, &[]), shipped("docs/runbooks.md", &[]));
    let cases = CASES.map(|path| shipped(path, &[])).concat();
    let alerts: BTreeSet<_> =
        rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    let sections: BTreeSet<_> =
        runbooks.lines().filter_map(|line| line.strip_prefix("### ")).collect();

    assert!(alerts.contains("TallybitCounterCapped"));
    assert_eq!(alerts, sections);
    for alert in alerts {
        let silent = format!("alertname: {alert}, exp_alerts: []");
        // Only a case that expects the alert spells out its annotations.
        let firing = format!("runbook: docs/runbooks.md#{}\n", alert.to_lowercase());
        assert!(cases.contains(&silent), "{alert} has no silent case");
        assert!(cases.contains(&firing), "{alert} has no firing case");
    }
}

#[test]
fn every_metric_in_the_rules_is_one_that_the_service_exports() {
    let redis = Redis::start();
    let service = Project::new(&redis.url()).serve();
    let rules = shipped(RULES, &[]);
    let words = rules.split(|letter: char| !letter.is_ascii_lowercase() && letter != '_');
    for name in words.filter(|word| word.starts_with("tallybit_")).collect::<BTreeSet<_>>() {
        assert!(service.metric(name, &[]).is_some(), "the service does not export {name}");
    }
}

#[test]
fn a_real_prometheus_alerts_on_one_lost_increment_and_on_no_harmless_bound() {
    let redis = Redis::start();
    let fields = ["early u8 sat", "late u8 sat", "floor u8 sat", "quiet u8 sat alert = false"];
    let service =
        Project::new(&redis.url()).layouts(&[layout("posts/stats", 1, "", &fields)]).serve();
    for change in ["early:incr?by=256", "floor:decr", "quiet:incr?by=256"] {
        let reply = service.post(&format!("/posts/1/stats/{change}")).ok();
        assert_eq!(reply["outcome"], "saturated");
    }

    let prometheus = Prometheus::scraping(&service);
    let capped = || {
        let alerts =
            prometheus.query(r#"ALERTS{alertname="TallybitCounterCapped", alertstate="firing"}"#);
        let fields = alerts.iter().map(|labels| labels["field"].as_str().unwrap().to_owned());
        Vec::from_iter(fields.collect::<BTreeSet<_>>())
    };
    until("the loss before the first scrape alerts", || !capped().is_empty());
    assert_eq!(capped(), ["early"]);

    service.post("/posts/1/stats/late:incr?by=256").ok();
    until("the loss between two scrapes alerts", || capped().len() > 1);
    assert_eq!(capped(), ["early", "late"]);
}
