//! A real Envoy on the shipped files, before two instances. `ENVOY` names the program.

use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::{project, serve};
use crate::deploy::{application, shipped};
use crate::support::{
    Client, Process, Project, Redis, Service, free_port, in_parallel, token, until,
};

struct Edge {
    client: Client,
    redis: Redis,
    instances: [Service; 2],
    _envoy: Process,
    _project: Project,
}

impl Edge {
    fn start() -> Self {
        // An hour, so that no hit leaves the window on a slow machine.
        Self::with(&[("minute", "hour")], &[])
    }

    /// The changes are to the shipped rules, and to Envoy's own file.
    fn with(rule_changes: &[(&str, &str)], envoy_changes: &[(&str, &str)]) -> Self {
        let redis = Redis::start();
        let project =
            project(&redis.url(), "").config(&token("edge", "sesame", &["limit", "read"], ""));
        project.write(
            "rules/edge.yaml",
            shipped("deploy/gateways/envoy/rules/edge.yaml", rule_changes),
        );
        let instances = [serve(&project), serve(&project)];

        let address = format!("127.0.0.1:{}", free_port());
        let port_of =
            |address: &str| format!("port_value: {} ", address.rsplit(':').next().unwrap());
        let changes = [
            ("port_value: 8000 ", port_of(&address)),
            ("port_value: 3000 ", port_of(&application::start())),
            ("port_value: 8081 ", port_of(&instances[0].grpc_address())),
            ("port_value: 8082 ", port_of(&instances[1].grpc_address())),
            ("# - endpoint", "- endpoint".to_owned()),
            ("value: GATE_TOKEN", "value: sesame".to_owned()),
        ];
        let changes = changes.each_ref().map(|(old, new)| (*old, new.as_str()));
        let changes = [&changes, envoy_changes].concat();
        let file =
            project.write("envoy.yaml", shipped("deploy/gateways/envoy/envoy.yaml", &changes));
        let mut command = Command::new(std::env::var("ENVOY").expect("ENVOY names an Envoy"));
        command.arg("-c").arg(file).args([
            "--concurrency",
            "2",
            "--disable-hot-restart",
            "-l",
            "error",
        ]);
        let envoy = Process::spawn(&mut command);

        let client = Client::new(&address);
        until("Envoy routes", || {
            client.try_send("GET", "/", "").is_ok_and(|reply| reply.status == 200)
        });
        Self { client, redis, instances, _envoy: envoy, _project: project }
    }
}

#[test]
#[ignore = "needs ENVOY"]
fn two_instances_under_load_admit_exactly_the_limit() {
    let mut edge = Edge::start();
    let second = edge.client.get("/");
    assert_eq!(second.header("x-ratelimit-remaining"), Some("98"));
    assert!(second.header("x-ratelimit-limit").unwrap().starts_with("100, 100;w=3600"));
    assert!(!second.text.contains("sesame"));

    let statuses = in_parallel(32, 3_000, |_| edge.client.get("/").status);
    let count = |wanted| statuses.iter().filter(|&&status| status == wanted).count();
    assert_eq!((count(200), count(429)), (98, 2_902));
    for instance in &edge.instances {
        assert!(
            instance.metric("tallybit_envoy_decisions_total", &[("decision", "denied")])
                > Some(500.)
        );
    }
    let refused = edge.client.get("/");
    for name in ["x-ratelimit-reset", "retry-after"] {
        let seconds: u32 = refused.header(name).unwrap().parse().unwrap();
        assert!((3_400..=3_660).contains(&seconds), "{name}");
    }

    edge.redis.process.kill();
    assert_eq!(edge.client.get("/").status, 500);
}

#[test]
#[ignore = "needs ENVOY"]
fn tokens_that_a_finished_stream_reports_stop_the_next_request() {
    let edge = Edge::start();
    let [ann, bo] = ["ann", "bo"].map(|user| edge.client.with("x-user", user));
    let spent = |user: &str| {
        edge.redis.get::<Option<Vec<u8>>>(&[
            "GET",
            &format!("tb:rl:envoy.edge:{{tokens_of={user}}}:86400"),
        ])
    };

    // Each uses 30,000 tokens of 50,000, so the second overruns.
    for _ in 0..2 {
        let before = spent("ann");
        assert_eq!(ann.get("/chat").status, 200);
        until("the stream's tokens are reported", || spent("ann") != before);
    }
    assert_eq!([ann.get("/chat").status, bo.get("/chat").status], [429, 200]);
}

#[test]
#[ignore = "needs ENVOY"]
fn an_up_front_cost_gets_its_share_of_every_second() {
    let ten_a_second = ("day, requests_per_unit: 50000", "second, requests_per_unit: 10");
    let edge = Edge::with(&[ten_a_second], &[("number: 0", "number: 2")]);
    let ann = edge.client.with("x-user", "ann");

    let second = || jiff::Timestamp::now().as_second();
    let first = second() + 1;
    until("the next second begins", || second() >= first);
    let mut admitted = [0; 5];
    while let Some(count) = admitted.get_mut((second() - first) as usize) {
        let start = Instant::now();
        *count += u32::from(ann.get("/").status == 200);
        sleep(Duration::from_millis(100).saturating_sub(start.elapsed()));
    }
    println!("admitted in each second: {admitted:?}");
    assert!(admitted.iter().all(|count| (4..=6).contains(count)), "{admitted:?}");
}

#[test]
#[ignore = "needs ENVOY"]
fn tokens_that_are_reported_in_the_requests_hits_addend_use_up_the_budget() {
    let report_by_filter_state = r#"                  - name: report
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.lua.v3.Lua
                      default_source_code:
                        inline_string: |
                          function envoy_on_response(handle)
                            local state = handle:streamInfo():filterState()
                            state:set("envoy.ratelimit.hits_addend", "envoy.ratelimit.hits_addend", "600")
                          end
                  - name: router
"#;
    let edge = Edge::with(
        &[("50000", "1000")],
        &[
            ("                  - name: router\n", report_by_filter_state),
            (r#"hits_addend: { format: "%RESP(x-tokens-used)%" }"#, ""),
            ("hits_addend: { number: 0 }", ""),
        ],
    );
    let ann = edge.client.with("x-user", "ann");
    let used = || {
        let ops = edge.instances[0].with("x-tallybit-token", "sesame");
        ops.get("/ratelimit/tokens_of=ann/window?policy=envoy.edge").ok()["windows"][0]["used"]
            .take()
    };
    for total in [601, 1_202] {
        assert_eq!(ann.get("/").status, 200);
        until("the stream's tokens are reported", || used() == total);
    }
    assert_eq!(ann.get("/").status, 429);
}
