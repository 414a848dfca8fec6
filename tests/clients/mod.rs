//! Clients from each language's usual generator, unpatched, and the example applications. These
//! tests download packages, so they run on demand: `scripts/test clients:: -- --ignored`.

mod examples;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::Value;

use crate::support::{Project, Redis, Service, policy};

const PRINTED: &str = "views: 3\ntop: home 3\nsettled: 899 left\nrefused: rate_limited\n";

/// A service, and a folder that holds its `openapi.json` and the program.
fn start(redis: &Redis, program: &str) -> (Service, Project) {
    let project = Project::new(&redis.url()).config(&policy("tokens", &[(1_000, 3_600)], ""));
    let app = project.serve();
    project.write("openapi.json", app.get("/openapi.json").text);
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/clients").join(program);
    project.write(program, fs::read(source).unwrap());
    (app, project)
}

fn shell_command(project: &Project, script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-ec", script]).current_dir(project.path()).env("no_proxy", "127.0.0.1");
    command
}

/// Waits as long as it takes, since a download can be slow.
#[track_caller]
fn shell(project: &Project, script: &str) -> String {
    let output = shell_command(project, script).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "`{script}` failed: {printed}{errors}");
    printed
}

fn operation_ids(app: &Service) -> Vec<String> {
    let document = app.get("/openapi.json").ok();
    let members = |value: &Value| value.as_object().unwrap().values().cloned().collect::<Vec<_>>();
    let operations = members(&document["paths"]).into_iter().flat_map(|path| members(&path));
    operations.map(|operation| operation["operationId"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "downloads a generator"]
fn a_python_client_has_every_route_and_does_the_main_jobs() {
    let redis = Redis::start();
    let (app, project) = start(&redis, "program.py");
    let python = |script: &str| shell(&project, &format!(". venv/bin/activate; {script}"));
    shell(&project, "python3 -m venv venv");
    python("pip install --quiet openapi-python-client==0.29.1 mypy");
    python(
        "openapi-python-client generate --path openapi.json --meta none \
         --output-path tallybit_client --fail-on-warning",
    );

    let modules = shell(&project, "ls tallybit_client/api/*/*.py");
    for id in operation_ids(&app) {
        assert!(modules.contains(&format!("/{id}.py")), "{id}");
    }
    python("mypy --strict --follow-imports silent program.py");
    assert_eq!(python(&format!("python program.py http://{}", app.address)), PRINTED);
}

#[test]
#[ignore = "downloads a generator"]
fn a_typescript_client_has_every_route_and_does_the_main_jobs() {
    let redis = Redis::start();
    let (app, project) = start(&redis, "program.js");
    project.write("package.json", r#"{"type": "module"}"#);
    shell(
        &project,
        "npm install openapi-typescript@7.13 openapi-fetch@0.17 typescript@5 @types/node@20",
    );
    shell(&project, "npx openapi-typescript openapi.json --output tallybit.d.ts");

    let types = fs::read_to_string(project.path().join("tallybit.d.ts")).unwrap();
    for id in operation_ids(&app) {
        assert!(types.contains(&format!("operations[\"{id}\"]")), "{id}");
    }
    shell(&project, "npx tsc --strict --checkJs --noEmit --module nodenext program.js");
    assert_eq!(shell(&project, &format!("node program.js http://{}", app.address)), PRINTED);
}
