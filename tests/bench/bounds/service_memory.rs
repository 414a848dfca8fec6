//! The service's peak memory, while many of the largest requests arrive at once.

use std::fs;

use futures_util::future::join_all;
use serde_json::json;

use super::{project, serve};
use crate::support::grpc::{GrpcClient, SHOULD_RATE_LIMIT, field, number_field, request};
use crate::support::{Redis, Service, day, in_parallel, layout};
use crate::{peak_megabytes, verdict};

const MEGABYTES_MAX: f64 = 300.;

pub fn run() {
    println!("| Load | The service's peak memory, MB | Under {MEGABYTES_MAX} |\n|---|--:|---|");
    let own_limit = field(2, [number_field(1, 9), number_field(2, 2)].concat());
    let descriptor = |entries| [field(1, "").repeat(entries), own_limit.clone()].concat();
    envoy("64 gRPC calls of 500,000 empty entries", 64, &[descriptor(500_000)]);
    envoy("1,000 gRPC calls of 256 descriptors with 64 entries", 1_000, &vec![descriptor(64); 256]);
    description_and_retention();
}

fn print_row(name: &str, app: &Service) {
    let peak = peak_megabytes(app.process.id()).unwrap();
    println!("| {name} | {peak:.0} | {} |", verdict(peak < MEGABYTES_MAX));
}

fn envoy(name: &str, calls: usize, descriptors: &[Vec<u8>]) {
    let redis = Redis::start();
    let project = project(&redis).flags(&["--envoy-rules", "rules"]);
    fs::create_dir(project.path().join("rules")).unwrap();
    project.write("rules/bench.yaml", "domain: bench");
    let app = serve(&project, &["--grpc-listen", "127.0.0.1:0"]);

    let message = request("bench", descriptors);
    let GrpcClient { channel, runtime } = GrpcClient::new(&app.grpc_address());
    // While Redis answers nothing, every call that was let in is held at once.
    redis.run(&["CLIENT", "PAUSE", "3000"]);
    runtime.block_on(join_all((0..calls).map(|_| channel.call(SHOULD_RATE_LIMIT, &message))));
    print_row(name, &app);
}

fn description_and_retention() {
    let redis = Redis::start();
    let daily = "daily = { zone = \"UTC\", keep_days = 30 }";
    let fields: Vec<_> = (0..8).map(|number| format!("n{number} u32 sat")).collect();
    let files: Vec<_> =
        (0..600).map(|number| layout(&format!("t{number}/r"), 1, daily, &fields)).collect();
    let project = project(&redis).layouts(&files).config("[audiences]\nkeep_days = 1000");
    let app = serve(&project, &[]);
    let mark = |back: i64| json!({ "event": "e", "actor": back, "at": format!("{}T00:00:00Z", day(-back)) });
    app.send("POST", "/events:batchMark", json!({ "marks": Vec::from_iter((0..1_000).map(mark)) }))
        .ok();

    let retention = json!({ "cohort": "e", "returned": "e", "from": day(-999), "days": 1_000 });
    in_parallel(16, 64, |turn| {
        let reply = match turn % 4 {
            0 => app.try_send_unparsed("GET", "/openapi.json", ""),
            _ => app.try_send_unparsed("POST", "/audiences:retention", &retention),
        };
        assert_eq!(reply.unwrap().status, 200);
    });
    print_row("`/openapi.json` of 600 layouts, beside the largest retention tables", &app);
}
