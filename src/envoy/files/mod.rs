//! Finds the rule files, and gathers their domains.

pub mod descriptors;
pub mod yaml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use walkdir::WalkDir;

use self::descriptors::RuleFile;
use self::yaml::line_of;
use super::rules::{Domain, Level};
use crate::source::Source;

/// Where the rules are, and how to read them.
#[derive(Clone)]
pub struct EnvoyFiles {
    pub directory: PathBuf,
    /// Whether several files may add to one domain.
    pub merge_domains: bool,
}

/// What a directory holds.
#[derive(Clone, PartialEq)]
pub struct Listing {
    pub sources: Vec<Source>,
    passed_over: Vec<PathBuf>,
}

pub struct EnvoyRules {
    pub domains: Vec<Domain>,
    pub warnings: Vec<String>,
}

impl EnvoyFiles {
    pub fn read(&self) -> anyhow::Result<Listing> {
        let directory = self.directory.display();
        ensure!(self.directory.is_dir(), "--envoy-rules {directory} is not a directory");
        // Kubernetes mounts a ConfigMap's folders as links.
        let walk = WalkDir::new(&self.directory).follow_links(true);
        let entries = walk.min_depth(1).sort_by_file_name().into_iter();

        let mut listing = Listing { sources: Vec::new(), passed_over: Vec::new() };
        for entry in entries.filter_entry(|entry| !is_hidden(entry.path())) {
            // A link that leads nowhere fails before it is filtered, and an editor's lock is one.
            if entry.as_ref().is_err_and(|error| error.path().is_some_and(is_hidden)) {
                continue;
            }
            let entry = entry.with_context(|| format!("cannot read the directory {directory}"))?;
            let extension = entry.path().extension().unwrap_or_default().to_ascii_lowercase();
            if entry.file_type().is_dir() {
                continue;
            } else if extension == "yaml" || extension == "yml" {
                listing.sources.push(Source::read(entry.path())?);
            } else {
                listing.passed_over.push(entry.into_path());
            }
        }
        Ok(listing)
    }

    pub fn parse(&self, listing: &Listing) -> anyhow::Result<EnvoyRules> {
        let mut warnings = Vec::new();
        for path in &listing.passed_over {
            warnings.push(format!("{} is not read: only .yaml and .yml files are", path.display()));
        }
        if listing.sources.is_empty() {
            warnings.push(format!(
                "{} has no rule files, so nothing is limited",
                self.directory.display()
            ));
        }

        let mut domains = BTreeMap::<String, (&Source, Domain)>::new();
        for source in &listing.sources {
            warnings.extend(yaml::check_keys(source)?);
            let file = yaml::parse::<RuleFile>(source)?.unwrap_or_default();
            let line = file.domain.as_ref().map_or(1, line_of);
            let name = file.domain.as_ref().map(|name| name.value.clone()).unwrap_or_default();
            if name.is_empty() {
                return Err(source.error_on_line(line, "the file needs a `domain`"));
            }
            if let Some((first, _)) = domains.get(&name).filter(|_| !self.merge_domains) {
                let cause = format!(
                    "a duplicate domain: {name:?} is also in {}. --envoy-merge-domains allows that",
                    first.name
                );
                return Err(source.error_on_line(line, cause));
            }
            let empty = Domain { name: name.clone(), top: Level::default(), rules: Vec::new() };
            let (_, domain) = domains.entry(name).or_insert((source, empty));
            file.add_to(domain, source)?;
        }
        Ok(EnvoyRules {
            domains: domains.into_values().map(|(_, domain)| domain).collect(),
            warnings,
        })
    }
}

/// Editors and Kubernetes keep hidden files of their own in the directory.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
