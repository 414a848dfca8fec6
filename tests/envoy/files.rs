//! Reading, refusing and reloading the rule files.

use std::fs;
use std::os::unix::fs::symlink;

use super::{Shop, ask, descriptor, project};
use crate::support::until;

/// No command here reaches it.
const NO_REDIS: &str = "redis://127.0.0.1:1";

#[test]
fn a_file_that_the_original_refuses_is_refused_with_its_line_and_cause() {
    for (descriptor, cause) in [
        ("{ value: x }", "needs a `key`"),
        ("{ key: first }", "duplicate descriptor"),
        ("{ key: a, rate_limit: { unit: minutes } }", "not \"minutes\""),
        ("{ key: a, rate_limit: { requests_per_unit: 5 } }", "needs a `unit`"),
        ("{ key: a, rate_limit: { unlimited: true, unit: day } }", "has no `unit`"),
        ("{ key: a, rate_limit: { unit: day, requests_per_unit: -1 } }", "from 0 to 4294967295"),
        (
            "{ key: a, rate_limit: { unit: day, requests_per_unit: 4294967296 } }",
            "from 0 to 4294967295",
        ),
        ("{ key: a, rate_limit: { unit: day, replaces: [{ name: '' }] } }", "needs a `name`"),
        ("{ key: a, rate_limit: { unit: day, name: n, replaces: [{ name: n }] } }", "itself"),
        ("{ key: a, rate_limit: { unit: day, replaces: [n] } }", "other than maps"),
        ("{ key: a, value: b, share_threshold: true }", "needs a wildcard"),
        ("{ key: a, ratelimit: { unit: day } }", "unknown key \"ratelimit\""),
        ("{ key: a, rate_limit: 5 }", "`rate_limit` takes a map"),
        ("{ key: a, descriptors: { key: b } }", "`descriptors` takes a list"),
        ("{ key: a, value: 1.5 }", "quote it"),
        ("{ key: a, shadow_mode: perhaps }", "bool"),
        ("{ key: a, value: 'open }", "quot"),
    ] {
        let project = project(NO_REDIS, &format!("- key: first\n- {descriptor}\n"));
        for command in ["check", "serve"] {
            project.run(&[command]).fails_with(&["shop.yaml:4:", cause]);
        }
    }
}

#[test]
fn a_domain_is_named_and_is_in_one_file_unless_they_may_merge() {
    let project =
        project(NO_REDIS, "- { key: a, rate_limit: { unit: day, requests_per_unit: 5 } }");
    for text in ["", "# nothing\n", "descriptors: []", "domain: ''"] {
        project.write("rules/more.yml", text);
        project.run(&["check"]).fails_with(&["more.yml:1:", "needs a `domain`"]);
    }
    project.write(
        "rules/more.yml",
        "domain: shop\ndescriptors: [{ key: b, rate_limit: { unlimited: true } }]",
    );
    project.run(&["check"]).fails_with(&["shop.yaml:1:", "also in rules/more.yml"]);
    let printed = project.run(&["check", "--envoy-merge-domains"]).ok();
    assert!(printed.contains("Envoy domain shop\n  b: unlimited\n  a: 5 per day\n"), "{printed}");
}

#[test]
fn what_the_original_passes_over_is_read_with_a_warning() {
    let project = project(NO_REDIS, "");
    let text = "\u{feff}---\r\ndomain: shop\r\ndescriptors:\r\n- key: a\r\n  value:\r\n  shadow_mode: no\r\n  \
                rate_limit:\r\n    <<: { unit: day }\r\n    requests_per_unit: 1_000\r\n    shadow_mode: true\r\n---\r\n";
    project.write("rules/shop.yaml", text);
    project.write("rules/notes.txt", "not: [yaml");
    let output = project.run(&["check"]);
    for warning in ["shop.yaml:10: `shadow_mode` has no effect", "notes.txt is not read"] {
        assert!(output.stderr.contains(warning), "{}", output.stderr);
    }
    assert!(output.ok().contains("  a: 1000 per day\n"));
}

#[test]
fn a_linked_folder_is_read_and_a_second_document_is_refused() {
    let project = project(NO_REDIS, "");
    let rules = project.path().join("rules");
    fs::create_dir_all(rules.join("..data/config")).unwrap();
    symlink("..data/config", rules.join("config")).unwrap();
    symlink("nowhere", rules.join(".#shop.yaml")).unwrap();
    project.write("rules/config/more.yaml", "domain: more");
    assert!(project.run(&["check"]).ok().contains("Envoy domain more"));

    project.write("rules/config/more.yaml", "domain: more\n---\ndomain: lost");
    project.run(&["check"]).fails_with(&["more.yaml holds several YAML documents"]);
}

#[test]
fn a_reload_keeps_the_hits_and_a_bad_file_keeps_the_old_rules() {
    let rule = |limit| {
        format!("- {{ key: user, rate_limit: {{ unit: hour, requests_per_unit: {limit} }} }}")
    };
    let shop = Shop::with(&rule(1));
    let status = || ask(&shop, &[descriptor("user=ann")]).status;
    let is_valid = || shop.metric("tallybit_config_valid", &[]) == Some(1.);
    assert_eq!([status(), status()], [200, 429]);

    shop.project.write("rules/shop.yaml", "domain: shop\nlimits: []");
    until("the file is refused", || !is_valid());
    assert!(shop.log().contains("shop.yaml:2"));
    assert_eq!(status(), 429);

    // As Kubernetes mounts a ConfigMap.
    let rules = shop.project.path().join("rules");
    fs::create_dir(rules.join("..data")).unwrap();
    shop.project
        .write("rules/..data/shop.yaml", format!("domain: shop\ndescriptors:\n{}", rule(2)));
    symlink("..data/shop.yaml", rules.join(".new")).unwrap();
    fs::rename(rules.join(".new"), rules.join("shop.yaml")).unwrap();
    until("the file is taken", is_valid);
    assert_eq!([status(), status()], [200, 429]);

    fs::remove_file(rules.join("shop.yaml")).unwrap();
    until("the domain is gone", || status() == 200);
}
