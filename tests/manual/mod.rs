//! Runs the manual's examples as they are written, and checks its links.

mod links;
mod markdown;
mod reader;

use std::panic::catch_unwind;

use self::markdown::{Block, all_blocks, page_names};
pub use self::markdown::{blocks, page};
pub use self::reader::Reader;
use crate::support::in_parallel;

/// The languages of blocks that hold no command and no file: output, data and diagrams.
const ILLUSTRATIONS: [&str; 5] = ["text", "json", "csv", "promql", "mermaid"];

/// The examples that `follow` leaves out: the page, how the block begins, and why.
const LEFT_OUT: [(&str, &str, &str); 13] = [
    ("README.md", "scripts/run", "it builds the project, and runs these tests"),
    ("README.md", "cargo install", "it makes a release build, and installs it"),
    ("docs/development.md", "REDIS_SERVER=", "it runs these tests"),
    ("docs/development.md", "scripts/test deploy::", "it runs tests that need other programs"),
    ("docs/guides/envoy.md", "envoy -c", "it needs Envoy; `envoy::real_envoy` runs that file"),
    ("docs/guides/follow-changes.md", "import datetime", "`changes::manual` runs it"),
    ("docs/guides/live-count.md", "import http.server", "`changes::manual` runs it"),
    ("docs/guides/live-count.md", "new EventSource", "it needs a web page around it"),
    ("docs/guides/gateways.md", "caddy run", "it needs Caddy; `deploy::gateways` runs that file"),
    ("docs/reference/deployment.md", "docker build", "it needs Docker"),
    ("docs/reference/deployment.md", "docker compose", "it needs Docker"),
    ("docs/reference/deployment.md", "kubectl", "it needs a Kubernetes cluster"),
    ("docs/reference/deployment.md", "sudo install", "it needs root and systemd"),
];

/// What a page needs beyond its own examples.
#[derive(Default)]
struct Scene {
    /// Commands and their output, in the form of a `console` block, for before and after the page.
    before: &'static str,
    after: &'static str,
    /// Words of the page, and the time that Redis's clock shows from there on.
    times: &'static [(&'static str, &'static str)],
}

fn scene(name: &str) -> Scene {
    match name {
        "docs/guides/bill.md" => Scene {
            times: &[("", "2030-02-05T12:00:00Z"), ("On 6 March", "2030-03-06T12:00:00Z")],
            ..Scene::default()
        },
        "docs/guides/envoy.md" | "docs/guides/gateways.md" => {
            Scene { before: "$ cp -R \"$CHECKOUT/deploy\" .", ..Scene::default() }
        }
        "docs/guides/backup.md" => {
            Scene { after: include_str!("scenes/after_backup.txt"), ..Scene::default() }
        }
        "docs/runbooks.md" => Scene {
            before: include_str!("scenes/before_runbooks.txt"),
            after: include_str!("scenes/after_runbooks.txt"),
            ..Scene::default()
        },
        _ => Scene::default(),
    }
}

fn is_left_out(name: &str, block: &Block) -> bool {
    LEFT_OUT.iter().any(|(page, start, _)| *page == name && block.text.starts_with(start))
}

fn examples(name: &str) -> Vec<Block> {
    let mut blocks = all_blocks(&page(name));
    blocks.retain(|block| !ILLUSTRATIONS.contains(&&*block.language) && !is_left_out(name, block));
    blocks
}

/// Follows a page from top to bottom, in an empty folder. A guide starts the service itself. Any
/// other page finds the built-in files there, and a service that runs on them.
fn follow(name: &str) {
    let (text, scene) = (page(name), scene(name));
    let mut times = scene.times.iter().peekable();
    let mut reader = Reader::new(name, times.next().map(|(_, time)| *time));
    if !name.starts_with("docs/guides/") {
        reader.run_script("tallybit init .\ntallybit serve");
    }
    reader.run_transcript(scene.before);
    for block in examples(name) {
        if let Some((_, time)) = times.next_if(|(words, _)| text[..block.start].contains(words)) {
            reader.skip_to(time);
        }
        match &*block.language {
            "console" => reader.run_transcript(&block.text),
            "sh" => reader.run_script(&block.text),
            "toml" => reader.save(&block.text),
            _ => panic!("no test runs this block of {name}:\n{}", block.text),
        }
    }
    assert_eq!(times.next(), None, "{name} has no example after these words");
    reader.run_transcript(scene.after);
    reader.run_script("tallybit check");
}

fn follow_pages(is_chosen: impl Fn(&Scene) -> bool) {
    let mut names = page_names();
    names.retain(|name| is_chosen(&scene(name)) && !examples(name).is_empty());
    assert!(!names.is_empty());
    let failed = in_parallel(3, names.len(), |position| {
        let name = &names[position];
        catch_unwind(|| follow(name)).is_err().then_some(name)
    });
    let failed: Vec<_> = failed.into_iter().flatten().collect();
    assert!(failed.is_empty(), "these pages do not do what they show: {failed:?}");
}

#[test]
fn every_page_does_what_it_shows() {
    follow_pages(|scene| scene.times.is_empty());
}

#[test]
#[cfg(target_os = "linux")]
fn so_does_every_page_on_which_time_passes() {
    follow_pages(|scene| !scene.times.is_empty());
}

#[test]
fn every_example_is_run_or_has_a_reason_not_to_be() {
    for name in page_names() {
        for block in examples(&name) {
            let is_run = ["console", "sh", "toml"].contains(&&*block.language);
            assert!(is_run, "no test runs this block of {name}:\n{}", block.text);
        }
    }
    for (name, start, reason) in LEFT_OUT {
        let blocks = all_blocks(&page(name));
        let count = blocks.iter().filter(|block| block.text.starts_with(start)).count();
        assert_eq!(count, 1, "blocks of {name} that begin with `{start}`, left out as {reason}");
    }
}
