//! Uses every route and command that reaches Redis, on ids that fall into many slots.

use serde_json::{Value, json};

use crate::support::{Client, PACKED, Project, Service, day, layout, policy, until};

const IDS: [&str; 6] = ["1", "2", "3", "200", "4000", "50000"];
const DAILY: &str = "daily = { zone = \"UTC\", keep_days = 3 }\nchanges = { keep = 6 }";
const MASK: &str = "layout = \"users/rights\"\nversion = 1\nflags = [\"read\", \"write\"]";
const VOTES: [&str; 3] = [
    "up u8 sat choice = \"v\", ranked = true",
    "down u8 sat choice = \"v\"",
    "views u8 sat once = 600",
];
const AUTHOR: &str =
    "parents.author = { layout = \"users/karma\", adds = { karma = \"up\" }, ranked = true }";
const METERED: &str =
    "[policies.metered]\nwindows = [{ limit = 50, period = \"month\" }]\nconcurrent = 1";

/// Gives `project` its files, and returns the service that it ran on them.
pub fn tour(project: Project) -> Service {
    let fields = ["views u8 sat ranked = true", "likes u8 fail"];
    let config = policy("default", &[(5, 3600), (9, 86_400)], "") + METERED;
    let project = project.config(&config).layouts(&[
        layout("posts/stats", 1, &format!("{DAILY}\nttl_seconds = 3600"), &fields),
        layout("pages/stats", 1, &format!("{DAILY}\nids = \"dense\""), &fields),
        layout("clips/stats", 1, &format!("{DAILY}\n{PACKED}"), &fields),
        MASK.to_owned(),
        format!("{}\n{PACKED}", MASK.replace("users", "staff")),
        layout("links/votes", 1, &format!("{DAILY}\n{AUTHOR}"), &VOTES),
        layout("users/karma", 1, DAILY, &["karma u32 sat"]),
    ]);
    let service = project.serve();
    let start = service.get("/posts/stats:changes").ok();
    for id in IDS {
        record(&service, &format!("/posts/{id}/stats"));
        record(&service, &format!("/pages/{id}/stats"));
        record(&service, &format!("/clips/{id}/stats"));
        mask(&service, &format!("/users/{id}/rights"));
        mask(&service, &format!("/staff/{id}/rights"));
        limiter(&service, &format!("/ratelimit/{id}"));
    }
    for kind in ["posts", "pages", "clips"] {
        batches(&service, &format!("/{kind}/stats"));
        across_records(&service, kind);
    }
    let changes = format!("/posts/stats:changes?cursor={}", start["cursor"].as_str().unwrap());
    assert_eq!(column(&service.get(&changes).ok()["changes"], "/values/views"), [255; IDS.len()]);
    votes(&service);
    across_ids(&service);
    metering(&service);
    audiences(&service);
    commands(&project, &service);
    transfer(&project, &service);
    service
}

fn votes(client: &Client) {
    for id in IDS {
        let path = format!("/links/{id}/votes");
        client.call("PUT", &format!("{path}/down/actors/bo")).ok();
        client.send("PUT", &format!("{path}:parents"), json!({ "author": "cy" })).ok();
        client
            .call("PUT", &format!("{path}/up/actors/bo"))
            .status(200)
            .has(json!({ "replaced": "down" }));
        for outcome in ["applied", "repeated"] {
            client
                .post(&format!("{path}/views:incr?actor=bo"))
                .status(200)
                .has(json!({ "outcome": outcome }));
        }
    }
    client.call("DELETE", "/links/1/votes").ok();
    until("the author has the votes", || {
        let top = client.get("/links/votes:top?field=up&parent=author:cy").ok();
        client.get("/users/cy/karma/karma").ok()["value"] == 5
            && column(&top["records"], "/value") == [1; 5]
    });
}

fn record(client: &Client, path: &str) {
    let (today, once) = (day(0), client.with("idempotency-key", "first"));
    for _ in 0..2 {
        once.post(&format!("{path}/views:incr?by=3")).status(200).has(json!({ "value": 3 }));
    }
    client.post(&format!("{path}/views:decr")).status(200).has(json!({ "value": 2 }));
    let like = format!("{path}/likes/actors/ann");
    for (method, value) in [("PUT", 1), ("PUT", 1), ("DELETE", 0), ("PUT", 1)] {
        client.call(method, &like).status(200).has(json!({ "value": value }));
    }
    let values = json!({ "views": 2, "likes": 1 });
    client.get(path).status(200).has(json!({ "values": values }));
    client
        .get(&format!("{path}:history?from={today}&to={today}"))
        .status(200)
        .has(json!({ "days": [{ "day": today, "values": values }] }));
    client.send("PATCH", path, json!({ "incr": { "likes": 255 } })).problem(409, "overflow");
    client.call("DELETE", path).ok();
    client.get(path).status(200).has(json!({ "exists": false }));
    client.send("PUT", &format!("{path}/views"), json!({ "value": 250 })).ok();
    client.call("PUT", &like).status(200).has(json!({ "changed": true }));
}

fn batches(client: &Client, path: &str) {
    let updates = IDS.map(|id| json!({ "id": id, "incr": { "views": 9 }, "idempotency_key": "b" }));
    let reply = client.send("POST", &format!("{path}:batchUpdate"), json!({ "updates": updates }));
    assert_eq!(column(&reply.ok()["results"], "/outcomes/views"), ["saturated"; IDS.len()]);
    let reply =
        client.send("POST", &format!("{path}:batchGet"), json!({ "ids": IDS, "actor": "ann" }));
    let records = &reply.ok()["records"];
    assert_eq!(column(records, "/id"), IDS);
    assert_eq!(column(records, "/values/views"), [255; IDS.len()]);
    assert_eq!(column(records, "/acted/0"), ["likes"; IDS.len()]);
}

fn across_records(client: &Client, kind: &str) {
    let path = format!("/{kind}/stats");
    for (query, value) in [(String::new(), 255), (format!("&to={}", day(0)), 5)] {
        let records = IDS.map(|id| json!({ "id": id, "value": value }));
        let top = client.get(&format!("{path}:top?field=views&limit=2{query}"));
        top.status(200).has(json!({ "records": records[..2], "complete": true }));
    }
    let body = json!({ "ids": IDS, "from": day(-1), "by": "range", "sum": true });
    let history = client.send("POST", &format!("{path}:batchHistory"), body).ok();
    assert_eq!(history["periods"][0]["values"]["views"], 5 * IDS.len());
    let listed =
        client.get(&format!("{path}:list")).status(200).has(json!({ "cursor": null })).into_json();
    assert_eq!(column(&listed["records"], "/values/views"), [255; IDS.len()]);
    client
        .get(&format!("/{kind}/200/stats/likes/actors"))
        .status(200)
        .has(json!({ "actors": ["ann"] }));
}

fn mask(client: &Client, path: &str) {
    client
        .send("PUT", path, json!({ "flags": ["read", "write"] }))
        .status(200)
        .has(json!({ "mask": "3" }));
    client.call("DELETE", &format!("{path}/write")).status(200).has(json!({ "mask": "1" }));
    client
        .get(&format!("{path}:check?all=read,write"))
        .status(200)
        .has(json!({ "missing": ["write"] }));
    client.call("DELETE", path).ok();
    client
        .send("PATCH", path, json!({ "grant": ["write"] }))
        .status(200)
        .has(json!({ "mask": "2" }));
}

fn limiter(client: &Client, path: &str) {
    client.post(&format!("{path}?cost=5")).status(200).has(json!({ "remaining": 0 }));
    client.post(path).problem(429, "rate_limited");
    client.post(&format!("{path}/refund?cost=2")).ok();
    assert_eq!(column(&client.get(&format!("{path}/window")).ok()["windows"], "/used"), [3, 3]);
    let limits = format!("{path}/override");
    client.send("PUT", &limits, json!({ "limits": [900, 1000], "ttl_seconds": 600 })).ok();
    client.get(&limits).status(200).has(json!({ "limits": [900, 1000] }));
    client.post(&format!("{path}?cost=800")).status(200).has(json!({ "remaining": 97 }));
    client.call("DELETE", &limits).ok();
    client.call("DELETE", path).ok();
}

fn across_ids(client: &Client) {
    let checks = json!({ "checks": IDS.map(|id| json!({ "id": id })) });
    let reply = client.send("POST", "/ratelimit", checks).ok();
    assert_eq!(column(&reply["results"], "/remaining"), [4; IDS.len()]);
    let reply = client.send("POST", "/users/rights:batchGet", json!({ "ids": IDS })).ok();
    assert_eq!(column(&reply["records"], "/mask"), ["2"; IDS.len()]);
    until("every capped record is listed", || {
        let fields = column(&client.get("/capped").ok()["capped"], "/field");
        fields.iter().filter(|field| *field == "views").count() == 3 * IDS.len()
    });
}

fn metering(client: &Client) {
    let checks = IDS.map(|id| json!({ "id": id, "policy": "metered", "cost": 10 }));
    let held = client.reserve(&checks, 60).held();
    client.reserve(&checks, 60).problem(429, "rate_limited");
    client.renew(&held, 600).ok();
    client.post("/ratelimit/1/refund?policy=metered&cost=4").ok();
    client.settle(&held, &[3; IDS.len()]).ok();
    let charged = client.post("/ratelimit/200/charge?policy=metered&cost=99").ok();
    assert_eq!(column(&charged["windows"], "/used"), [102]);

    let throttled = client.get("/_/throttled?policy=metered").ok();
    assert_eq!(column(&throttled["throttled"], "/policy"), ["metered"; IDS.len()]);
    client.send("PUT", "/ratelimit/2/override?policy=metered", json!({ "limits": [7, 2] })).ok();
    assert_eq!(column(&client.get("/_/overrides").ok()["overrides"], "/limits"), [json!([7, 2])]);
}

fn audiences(client: &Client) {
    let marks = IDS.map(|id| json!({ "event": "view", "actor": id }));
    client.send("POST", "/events:batchMark", json!({ "marks": marks })).ok();
    for (method, marked) in [("PUT", true), ("DELETE", false), ("PUT", true), ("GET", true)] {
        client.call(method, "/events/buy/actors/ann").status(200).has(json!({ "marked": marked }));
    }
    let (view, today) = (json!({ "event": "view" }), day(0));
    let ask = |query, body| client.send("POST", &format!("/audiences:{query}"), body).ok();
    assert_eq!(ask("count", json!({ "of": view }))["count"], IDS.len());
    assert_eq!(ask("list", json!({ "of": { "not": view } }))["actors"], json!(["ann"]));
    let funnel = ask("funnel", json!({ "steps": [view, { "event": "buy" }] }));
    assert_eq!(column(&funnel["steps"], "/count"), [IDS.len(), 0]);
    let cohort =
        json!({ "cohort": "view", "returned": "buy", "from": today, "to": today, "days": 1 });
    assert_eq!(column(&ask("retention", cohort)["cohorts"], "/size"), [IDS.len()]);
}

fn commands(project: &Project, client: &Client) {
    let wider = ["likes u8 fail", "views u16 sat ranked = true"];
    let (posts, pages) =
        (format!("{DAILY}\nttl_seconds = 3600"), format!("{DAILY}\nids = \"dense\""));
    project.write("migrations/posts_2.toml", layout("posts/stats", 2, &posts, &wider));
    project.write("migrations/pages_2.toml", layout("pages/stats", 2, &pages, &wider));
    let clips = format!("{DAILY}\n{PACKED}\ndropped = [\"likes\"]");
    project.write("migrations/clips_2.toml", layout("clips/stats", 2, &clips, &wider[1..]));
    let report = project.run(&["migrate", "--allow-drop"]).ok();
    assert!(report.contains("upgraded 12 of 12 keys"), "{report}");
    for id in IDS {
        client
            .post(&format!("/posts/{id}/stats/views:incr"))
            .status(200)
            .has(json!({ "value": 256 }));
        client
            .post(&format!("/pages/{id}/stats/views:incr"))
            .status(200)
            .has(json!({ "value": 256 }));
        client
            .post(&format!("/clips/{id}/stats/views:incr"))
            .status(200)
            .has(json!({ "value": 256 }));
    }
    assert!(project.run(&["inspect", "posts/stats", "200"]).ok().contains("256"));
    assert!(project.run(&["inspect", "clips/stats", "200"]).ok().contains("256"));
    assert!(project.run(&["usage"]).ok().contains("packed records: 6 of 1 expected"));
    let top = client.get("/clips/stats:top?field=views&limit=1");
    top.status(200).has(json!({ "records": [{ "id": "1", "value": 256 }], "complete": true }));
    let karma = layout("users/karma", 2, &format!("{DAILY}\n{PACKED}"), &["karma u32 sat"]);
    project.write("migrations/karma_2.toml", karma);
    let before = project.run(&["export", "users/karma"]).ok();
    assert!(project.run(&["migrate"]).ok().contains("paused writes"));
    assert_eq!(project.run(&["export", "users/karma"]).ok(), before);
    project.run(&["forget", "users/rights", "--delete-data"]).ok();
}

fn transfer(project: &Project, client: &Client) {
    let exported = project.run(&["export", "posts/stats"]).ok();
    project.write("posts.ndjson", &exported);
    project.run(&["erase", "ann"]).ok();
    client
        .get("/posts/200/stats")
        .status(200)
        .has(json!({ "values": { "likes": 0, "views": 256 } }));
    client.get("/events/buy/actors/ann").status(200).has(json!({ "marked": false }));
    project.run(&["import", "posts/stats", "posts.ndjson"]).ok();
    project.write("more.csv", "id,views\n200,4\n");
    project.run(&["import", "posts/stats", "more.csv", "--mode", "add"]).ok();
    client
        .get("/posts/200/stats")
        .status(200)
        .has(json!({ "values": { "likes": 1, "views": 260 } }));

    project.write("clips.ndjson", project.run(&["export", "clips/stats"]).ok());
    client.call("DELETE", "/clips/200/stats").ok();
    project.run(&["import", "clips/stats", "clips.ndjson"]).ok();
    client.get("/clips/200/stats").status(200).has(json!({ "values": { "views": 256 } }));
}

/// One member of each row.
fn column(rows: &Value, pointer: &str) -> Vec<Value> {
    let cell = |row: &Value| row.pointer(pointer).unwrap_or(row).clone();
    rows.as_array().unwrap().iter().map(cell).collect()
}
