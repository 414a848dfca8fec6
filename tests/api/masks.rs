use serde_json::json;

use super::built_in;
use crate::support::{PLACEMENTS, Project, Redis};

#[test]
fn flags_are_granted_revoked_and_replaced_by_name() {
    let (app, _redis) = built_in();
    let path = "/users/42/permissions";
    app.get(path).status(200).has(json!({ "exists": false, "flags": [], "mask": "0" }));
    app.send("PATCH", path, json!({ "grant": [], "revoke": [] }))
        .status(200)
        .has(json!({ "exists": false }));
    let granted = app
        .send("PATCH", path, json!({ "grant": ["admin", "read", "read"], "revoke": ["write"] }))
        .ok();
    assert_eq!(
        granted,
        json!({ "id": "42", "exists": true, "flags": ["read", "admin"], "mask": "33" })
    );
    app.call("PUT", &format!("{path}/write")).status(200).has(json!({ "mask": "35" }));
    app.call("DELETE", &format!("{path}/admin")).status(200).has(json!({ "mask": "3" }));
    app.send("PUT", path, json!({ "mask": 12 }))
        .status(200)
        .has(json!({ "flags": ["comment", "upload"] }));
    app.send("PUT", path, json!({ "flags": ["read"] })).status(200).has(json!({ "mask": "1" }));
    assert_eq!(
        app.send("POST", "/users/permissions:batchGet", json!({ "ids": [42] })).ok()["records"][0],
        app.get(path).ok()
    );
    app.send("PUT", path, json!({ "flags": [] }))
        .status(200)
        .has(json!({ "exists": true, "mask": "0" }));
    app.call("DELETE", path).ok();
    app.get(path).status(200).has(json!({ "exists": false }));
}

#[test]
fn a_check_needs_all_of_one_list_and_one_of_the_other() {
    let (app, _redis) = built_in();
    app.send("PUT", "/users/1/permissions", json!({ "flags": ["read", "comment"] })).ok();
    let check = |query: &str| app.get(&format!("/users/1/permissions:check?{query}"));
    assert_eq!(check("all=read,write").ok(), json!({ "allowed": false, "missing": ["write"] }));
    assert_eq!(
        check("all=read&any=write,comment").ok(),
        json!({ "allowed": true, "missing": ["write"] })
    );
    assert_eq!(
        check("all=read&any=admin,admin").ok(),
        json!({ "allowed": false, "missing": ["admin"] })
    );
    check("all=fly").problem(400, "unknown_flag");
    for query in ["", "all=", "all=read&any=", "all=read,", "all=admin&all=read"] {
        check(query).problem(400, "invalid_request");
    }
}

#[test]
fn a_bad_change_grants_nothing() {
    let (app, _redis) = built_in();
    let send = |method, body| app.send(method, "/users/1/permissions", body);
    send("PATCH", json!({ "grant": ["read", "fly"] })).problem(400, "unknown_flag").naming("fly");
    send("PATCH", json!({ "grant": ["read"], "revoke": ["read"] }))
        .problem(400, "invalid_request")
        .naming("read");
    send("PUT", json!({ "mask": "4294967297" })).problem(400, "unknown_flag").naming("bit 32");
    for body in [
        json!({}),
        json!({ "mask": -1 }),
        json!({ "mask": "0x1" }),
        json!({ "mask": "" }),
        json!({ "mask": 1, "flags": [] }),
    ] {
        send("PUT", body).problem(400, "invalid_request");
    }
    app.call("PUT", "/users/1/permissions/fly").problem(404, "unknown_flag");
    app.post("/users/1/permissions/read:incr").problem(404, "not_found");
    app.get("/users/1/permissions").status(200).has(json!({ "exists": false }));
}

#[test]
fn a_mask_grows_to_1024_flags_and_a_retired_one_is_never_held() {
    for placement in PLACEMENTS {
        let redis = Redis::start();
        let file = |version, count, more| {
            let flags: Vec<_> = (0..count).map(|bit| format!("f{bit}")).collect();
            format!("layout = \"t/m\"\nversion = {version}\n{placement}\nflags = {flags:?}\n{more}")
        };
        let old = Project::new(&redis.url()).layouts(&[file(1, 3, "")]).serve();
        old.send("PUT", "/t/1/m", json!({ "mask": 7 })).ok();
        old.send("PUT", "/t/2/m", json!({ "mask": 4 })).ok();

        let new = Project::new(&redis.url())
            .layouts(&[file(1, 3, ""), file(2, 1_024, "retired = [\"f1\"]")])
            .serve();
        new.get("/t/1/m").status(200).has(json!({ "flags": ["f0", "f2"], "mask": "5" }));
        new.get("/t/1/m:check?all=f1").problem(400, "unknown_flag");
        let mask = new.call("PUT", "/t/1/m/f1023").ok()["mask"].as_str().unwrap().to_owned();
        assert!(
            mask.starts_with("8988465674311579") && mask.ends_with("068613") && mask.len() == 308,
            "{mask}"
        );
        old.get("/t/1/m").status(200).has(json!({ "mask": mask }));
        old.get("/t/2/m").status(200).has(json!({ "mask": "4" }));
        new.send("PUT", "/t/3/m", json!({ "mask": mask }))
            .status(200)
            .has(json!({ "flags": ["f0", "f2", "f1023"] }));
    }
}
