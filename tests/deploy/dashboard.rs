//! The Grafana dashboard's queries, asked of a real Prometheus.

use serde_json::Value;

use super::prometheus::Prometheus;
use super::shipped;
use crate::support::{Project, Redis, layout, until};

#[test]
fn every_query_of_the_dashboard_returns_data() {
    let redis = Redis::start();
    let fields = ["views u8 sat", "tips u8 fail", "turn u8 wrap"];
    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/deploy/gateways/envoy/rules");
    let project = Project::new(&redis.url()).flags(&["--envoy-rules", rules]);
    let service = project.layouts(&[layout("posts/stats", 1, "", &fields)]).serve();
    let prometheus = Prometheus::scraping(&service);

    let variables = [("$job", "any-name"), ("$__rate_interval", "1m")];
    let dashboard: Value =
        serde_json::from_str(&shipped("deploy/grafana/tallybit.json", &variables)).unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    assert!(!panels.is_empty());
    for target in panels.iter().flat_map(|panel| panel["targets"].as_array().unwrap()) {
        let query = target["expr"].as_str().unwrap();
        until(&format!("there is data for {query}"), || {
            // A rate needs events between two scrapes.
            for field in ["views", "tips", "turn"] {
                service.post(&format!("/posts/1/stats/{field}:incr?by=300"));
            }
            service.get("/ratelimit/alice");
            !prometheus.query(query).is_empty()
        });
    }
}
