//! Runs the manual's examples as they are written.

use std::path::Path;
use std::process::Command;

use crate::support::{Project, Redis, run};

fn page(name: &str) -> String {
    std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(name)).unwrap()
}

fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

/// In `expected`, `...` stands for anything.
fn matches(expected: &str, printed: &str) -> bool {
    match expected.split_once("...") {
        None => expected == printed,
        Some((start, rest)) => printed.strip_prefix(start).is_some_and(|printed| {
            printed.char_indices().any(|(position, _)| matches(rest, &printed[position..]))
        }),
    }
}

#[test]
fn console_examples_print_what_they_show() {
    for name in ["README.md", "docs/records.md", "docs/rate-limits.md"] {
        let (redis, page) = (Redis::start(), page(name));
        let app = Project::new(&redis.url()).serve();
        let examples: Vec<_> = blocks(&page, "console")
            .into_iter()
            .flat_map(|block| block.split("$ ").skip(1))
            .collect();
        assert!(!examples.is_empty(), "{name}");
        for (command, expected) in
            examples.into_iter().map(|example| example.split_once('\n').unwrap())
        {
            let mut shell = Command::new("sh");
            shell
                .arg("-c")
                .arg(command.replace("localhost:8080", &app.address))
                .env("NO_PROXY", "*");
            let printed = run(&mut shell).ok();
            assert!(
                matches(expected.trim(), printed.trim()),
                "in {name}, `{command}` printed {printed}"
            );
        }
    }
}

#[test]
fn layout_and_config_examples_are_valid() {
    let (readme, layouts, limits) =
        (page("README.md"), page("docs/layouts.md"), page("docs/rate-limits.md"));
    let files = [blocks(&readme, "toml"), blocks(&layouts, "toml")].concat();
    let printed = Project::without_redis()
        .layouts(&files)
        .config(&blocks(&limits, "toml").concat())
        .run(&["check"])
        .ok();
    for name in
        ["videos/stats", "shops/stats, version 2", "teams/roles", "policy login", "policy edge"]
    {
        assert!(printed.contains(name), "{printed}");
    }
}

#[test]
fn every_link_within_the_project_leads_somewhere() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let pages = root
        .join("docs")
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .chain([root.join("README.md")]);
    for path in pages.filter(|path| path.extension().is_some_and(|extension| extension == "md")) {
        let text = std::fs::read_to_string(&path).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { path.clone() } else { path.with_file_name(file) };
            let has_heading = |text: String| {
                let headings = text.lines().filter(|line| line.starts_with('#'));
                let mut anchors = headings.map(|line| {
                    line.replace(['#', '`', ','], "").trim().to_lowercase().replace(' ', "-")
                });
                anchors.any(|heading| heading == anchor)
            };
            let found = if anchor.is_empty() {
                target.exists()
            } else {
                std::fs::read_to_string(target).is_ok_and(has_heading)
            };
            assert!(found, "{} links to {link}", path.display());
        }
    }
}
