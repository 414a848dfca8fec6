//! gRPC and `POST /json`: their messages, tokens, errors and drain.

use std::io::Read;
use std::net::TcpStream;

use prost::Message;
use serde_json::json;

use super::{Shop, project, serve};
use crate::faults::rig::Proxy;
use crate::support::grpc::{
    GrpcClient, Outcome, SHOULD_RATE_LIMIT, descriptor, field, number_field, request,
};
use crate::support::{Project, Redis, in_parallel, token};

const RULES: &str = "- { key: user, metadata: { pool: a }, rate_limit: { unit: hour, requests_per_unit: 50, name: each } }";
const HEALTH: &str = "/grpc.health.v1.Health";

const UNKNOWN: u8 = 2;
const INVALID_ARGUMENT: u8 = 3;
const NOT_FOUND: u8 = 5;
const PERMISSION_DENIED: u8 = 7;
const RESOURCE_EXHAUSTED: u8 = 8;
const UNIMPLEMENTED: u8 = 12;
const INTERNAL: u8 = 13;
const UNAVAILABLE: u8 = 14;
const UNAUTHENTICATED: u8 = 16;

/// The messages inside stay bytes.
#[derive(Message)]
struct Response {
    #[prost(uint32, tag = "1")]
    overall_code: u32,
    #[prost(message, repeated, tag = "2")]
    statuses: Vec<Status>,
    #[prost(message, optional, tag = "6")]
    dynamic_metadata: Option<prost_types::Struct>,
}

#[derive(Message)]
struct Status {
    #[prost(bytes = "vec", tag = "2")]
    current_limit: Vec<u8>,
    #[prost(uint32, tag = "3")]
    limit_remaining: u32,
    #[prost(message, optional, tag = "4")]
    duration_until_reset: Option<prost_types::Duration>,
}

fn decide(client: &GrpcClient, descriptor: Vec<u8>) -> Response {
    let outcome = client.call(SHOULD_RATE_LIMIT, &request("shop", &[descriptor]));
    assert_eq!(outcome.code, 0, "{}", outcome.cause);
    Response::decode(&outcome.messages[0][..]).unwrap()
}

fn of_ann(domain: &str) -> Vec<u8> {
    request(domain, &[descriptor("user", "ann")])
}

#[test]
fn a_status_has_all_that_envoy_needs_for_its_headers() {
    let shop = Shop::with(RULES);
    let client = GrpcClient::new(&shop.grpc_address());
    let response = decide(&client, descriptor("user", b"\xff\0"));
    let status = &response.statuses[0];
    assert_eq!((response.overall_code, status.limit_remaining), (1, 49));
    assert_eq!(
        status.current_limit,
        [number_field(1, 50), number_field(2, 3), field(3, "each")].concat()
    );
    assert!((3_600..=3_660).contains(&status.duration_until_reset.unwrap().seconds));
    assert!(response.dynamic_metadata.unwrap().fields.contains_key("metadata"));

    let remaining = |value: &[u8], more: Vec<u8>| {
        decide(&client, [descriptor("user", value), more].concat()).statuses[0].limit_remaining
    };
    assert_eq!(remaining(b"\xfe\0", field(3, "")), 50, "a cost of 0 only looks");
    assert_eq!(remaining(b"\xff\0", field(3, number_field(1, 9))), 40);
    assert_eq!(remaining(b"\xff\0", number_field(4, 1)), 41, "a negative hit gives one back");
    assert_eq!(remaining(b"own", field(2, [number_field(1, 7), number_field(2, 5)].concat())), 6);

    let thirty_seconds = [number_field(1, 7), number_field(2, 1)].concat();
    let multiplier = number_field(1, 30);
    let own_limit = field(2, [thirty_seconds.clone(), field(3, &multiplier)].concat());
    let status = &decide(&client, [descriptor("user", "own"), own_limit].concat()).statuses[0];
    assert_eq!(status.current_limit, [thirty_seconds, field(4, multiplier)].concat());
    assert!((30..=31).contains(&status.duration_until_reset.unwrap().seconds));
}

#[test]
fn two_instances_admit_exactly_the_limit() {
    let shop = Shop::with(RULES);
    let other = serve(&shop.project);
    let clients = [&shop.app, &other].map(|app| GrpcClient::new(&app.grpc_address()));
    let codes = in_parallel(16, 400, |turn| {
        decide(&clients[turn % 2], descriptor("user", "ann")).overall_code
    });
    assert_eq!(codes.iter().filter(|&&code| code == 1).count(), 50);
    let refused = |app: &crate::support::Service| {
        app.metric("tallybit_http_requests_total", &[("route", "envoy_grpc"), ("status", "429")])
            .unwrap()
    };
    assert_eq!(refused(&shop) + refused(&other), 350.);
}

#[test]
fn a_bad_call_gets_its_status_and_charges_nothing() {
    let mut shop = Shop::with(RULES);
    let client = GrpcClient::new(&shop.grpc_address());
    let ann = descriptor("user", "ann");
    for (message, code, cause) in [
        (of_ann(""), INVALID_ARGUMENT, "`domain` is empty"),
        (request("shop", &[]), INVALID_ARGUMENT, "1 to 256"),
        (request("shop", &vec![ann.clone(); 257]), INVALID_ARGUMENT, "1 to 256"),
        (
            request("shop", &[[ann, field(2, number_field(1, 5))].concat()]),
            INVALID_ARGUMENT,
            "unit",
        ),
        (request("shop", &[descriptor("user", vec![0; 2 << 20])]), RESOURCE_EXHAUSTED, "1048576"),
        (vec![0x0a, 0x7f], INTERNAL, "decode"),
    ] {
        let outcome = client.call(SHOULD_RATE_LIMIT, &message);
        assert!(
            outcome.code == code && outcome.cause.contains(cause),
            "{}: {}",
            outcome.code,
            outcome.cause
        );
    }
    let old_version = SHOULD_RATE_LIMIT.replace("v3", "v2");
    assert_eq!(client.call(&old_version, &of_ann("shop")).code, UNIMPLEMENTED);
    for (body, cause) in [
        (json!({ "descriptors": [{}] }), "`domain` is empty"),
        (json!({ "domain": "shop", "descriptors": [{ "entry": [] }] }), "entry"),
        (json!({ "domain": "shop", "descriptors": [{ "hitsAddend": -1 }] }), "unsigned 64-bit"),
    ] {
        shop.send("POST", "/json", body).problem(400, "invalid_request").naming(cause);
    }
    assert_eq!(shop.redis.keys("*:rl:*"), [""; 0]);
    assert_eq!(
        shop.metric("tallybit_http_requests_total", &[("route", "envoy_grpc"), ("status", "200")]),
        Some(0.)
    );

    shop.redis.process.kill();
    crate::support::until("it is unavailable", || {
        let code = client.call(SHOULD_RATE_LIMIT, &of_ann("shop")).code;
        assert_ne!(code, 0);
        code == UNAVAILABLE
    });
    for message in with_costs() {
        assert_eq!(client.call(SHOULD_RATE_LIMIT, &message).code, UNAVAILABLE);
    }
}

/// A cost of the request, one of a descriptor beside a plain hit, and one that is given back.
fn with_costs() -> [Vec<u8>; 3] {
    let ann_with = |more| [descriptor("user", "ann"), more].concat();
    [
        [of_ann("shop"), number_field(3, 5)].concat(),
        request("shop", &[ann_with(field(3, number_field(1, 9))), descriptor("user", "bo")]),
        request("shop", &[ann_with(number_field(4, 1))]),
    ]
}

#[test]
fn a_cost_that_may_have_been_charged_is_not_safe_to_repeat() {
    let redis = Redis::start();
    let proxy = Proxy::before(&redis);
    let app = serve(&project(&proxy.url(), RULES));
    let client = GrpcClient::new(&app.grpc_address());
    let [by_request, beside_a_hit, _] = with_costs();
    assert_eq!(client.call(SHOULD_RATE_LIMIT, &by_request).code, 0);

    // A full Redis takes the cost, and then refuses the plain hit.
    redis.run(&["CONFIG", "SET", "maxmemory", "1"]);
    assert_eq!(client.call(SHOULD_RATE_LIMIT, &beside_a_hit).code, UNKNOWN);
    redis.run(&["CONFIG", "SET", "maxmemory", "0"]);
    proxy.lose_every(1);
    crate::support::until("a reply is lost", || {
        client.call(SHOULD_RATE_LIMIT, &by_request).code == UNKNOWN
    });
}

#[test]
fn a_token_travels_as_metadata_and_can_be_kept_to_a_domain() {
    let redis = Redis::start();
    let tokens = token("edge", "sesame", &["limit"], "policies = [\"envoy.shop\"]")
        + &token("reader", "look", &["read"], "");
    let project = project(&redis.url(), RULES).config(&tokens);
    let app = serve(&project);
    let mut client = GrpcClient::new(&app.grpc_address());
    assert_eq!(client.call(&format!("{HEALTH}/Check"), &[]).code, 0);
    for (metadata, domain, code) in [
        (("user-agent", "envoy"), "shop", UNAUTHENTICATED),
        (("x-tallybit-token", "wrong"), "shop", UNAUTHENTICATED),
        (("x-tallybit-token", "look"), "shop", PERMISSION_DENIED),
        (("x-tallybit-token", "sesame"), "other", PERMISSION_DENIED),
        (("x-tallybit-token", "sesame"), "shop", 0),
        (("authorization", "Bearer sesame"), "shop", 0),
    ] {
        client.channel.metadata = vec![metadata];
        assert_eq!(client.call(SHOULD_RATE_LIMIT, &of_ann(domain)).code, code, "{metadata:?}");
    }
}

#[test]
fn a_call_without_a_token_is_logged_unless_the_port_is_opened_to_it() {
    let redis = Redis::start();
    let project = project(&redis.url(), RULES).config(&token("reader", "look", &["read"], ""));
    let closed = serve(&project);
    let refusal = GrpcClient::new(&closed.grpc_address()).call(SHOULD_RATE_LIMIT, &of_ann("shop"));
    assert_eq!(refusal.code, UNAUTHENTICATED);
    let log = closed.log();
    let line = log.lines().find(|line| line.contains("envoy_grpc")).unwrap();
    assert!(line.contains("401") && line.contains("--grpc-allow-anonymous"), "{line}");

    let flags = ["--timeout-ms", "20000", "--grpc-listen", "127.0.0.1:0", "--grpc-allow-anonymous"];
    let open = project.serve_with(&flags);
    let mut client = GrpcClient::new(&open.grpc_address());
    assert_eq!(decide(&client, descriptor("user", "ann")).statuses.len(), 1);
    assert_eq!(redis.keys("tb:rl:envoy.shop:*").len(), 1);
    open.send("POST", "/json", "{}").problem(401, "unauthenticated");
    client.channel.metadata = vec![("x-tallybit-token", "look")];
    assert_eq!(client.call(SHOULD_RATE_LIMIT, &of_ann("shop")).code, PERMISSION_DENIED);

    project.run(&["serve", "--grpc-allow-anonymous"]).fails_with(&["needs --grpc-listen"]);
}

#[test]
fn a_call_of_the_old_protocol_is_logged_and_counted_as_refused() {
    let shop = Shop::with(RULES);
    let method = SHOULD_RATE_LIMIT.replace("v3", "v2");
    assert_eq!(
        GrpcClient::new(&shop.grpc_address()).call(&method, &of_ann("shop")).code,
        UNIMPLEMENTED
    );
    assert!(shop.log().contains("transport_api_version"));
    let labels = [("route", "envoy_grpc"), ("status", "400")];
    assert_eq!(shop.metric("tallybit_http_requests_total", &labels), Some(1.));
}

#[test]
fn an_unknown_domain_is_logged() {
    let shop = Shop::with(RULES);
    assert_eq!(
        GrpcClient::new(&shop.grpc_address()).call(SHOULD_RATE_LIMIT, &of_ann("shoop")).code,
        0
    );
    let log = shop.log();
    assert!(
        log.contains("not limited") && log.contains("shoop") && !log.contains("ann\""),
        "{log}"
    );
}

#[test]
fn a_descriptor_has_at_most_64_entries() {
    let shop = Shop::with(RULES);
    let client = GrpcClient::new(&shop.grpc_address());
    let call =
        |descriptors: &[Vec<u8>]| client.call(SHOULD_RATE_LIMIT, &request("shop", descriptors));
    let json = |entries| {
        let descriptors = json!([{ "entries": vec![json!({}); entries] }]);
        shop.send("POST", "/json", json!({ "domain": "shop", "descriptors": descriptors }))
    };
    assert_eq!(call(&vec![field(1, "").repeat(64); 256]).code, 0);
    json(64).ok();
    for entries in [65, 300_000] {
        let refusal = call(&[field(1, "").repeat(entries)]);
        assert_eq!(refusal.code, INVALID_ARGUMENT);
        assert!(refusal.cause.contains("at most 64 `entries`"), "{}", refusal.cause);
        json(entries).problem(400, "invalid_request").naming("at most 64");
    }
    assert!(call(&vec![Vec::new(); 300_000]).cause.contains("1 to 256 items, not 300000"));
}

#[test]
fn health_follows_readiness_and_a_drain_ends_a_watch() {
    let mut shop = Shop::with(RULES);
    let client = GrpcClient::new(&shop.grpc_address());
    let check = |name| client.call(&format!("{HEALTH}/Check"), &field(1, name));
    let [serving, not_serving] = [1, 2].map(|status| number_field(1, status));
    assert_eq!(check("ratelimit").messages, std::slice::from_ref(&serving));
    assert_eq!(check("other").code, NOT_FOUND);

    let watch = client.runtime.block_on(client.channel.send(&format!("{HEALTH}/Watch"), &[]));
    check("");
    assert!(shop.app.stop().success());
    let watched = client.runtime.block_on(Outcome::of(watch));
    assert_eq!((watched.code, watched.messages.last()), (0, Some(&not_serving.into())));
}

#[test]
fn a_silent_connection_is_closed_and_one_that_has_been_used_stays() {
    let redis = Redis::start();
    let project = project(&redis.url(), RULES);
    let app = project.serve_with(&[
        "--grpc-listen",
        "127.0.0.1:0",
        "--header-timeout-ms",
        "2000",
        "--timeout-ms",
        "20000",
    ]);
    let client = GrpcClient::new(&app.grpc_address());
    decide(&client, descriptor("user", "ann"));
    let mut silent = TcpStream::connect(app.grpc_address()).unwrap();
    silent.set_read_timeout(Some(std::time::Duration::from_secs(60))).unwrap();
    silent.read_to_end(&mut Vec::new()).unwrap();
    decide(&client, descriptor("user", "ann"));
}

#[test]
fn the_start_up_guards_cover_the_grpc_address() {
    let redis = Redis::start();
    let exposed = project(&redis.url(), RULES).run(&["serve", "--grpc-listen", "0.0.0.0:0"]);
    exposed.fails_with(&["not a loopback address", "a token"]);
    let without_rules = Project::new(&redis.url());
    without_rules.run(&["serve", "--grpc-listen", "127.0.0.1:0"]).fails_with(&["--envoy-rules"]);
    without_rules.serve().post("/json").problem(404, "not_found").naming("--envoy-rules");
}
