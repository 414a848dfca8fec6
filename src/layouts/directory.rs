//! Finds the layout files, and chains each layout's versions into a lineage.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, bail};
use jiff::Timestamp;

use super::file::LayoutFile;
use super::kinship;
use super::layout::Layout;
use super::lineage::Lineage;
use crate::source::Source;

/// The name and the text of each layout file that is used when no directory is given.
pub const BUILT_IN: [(&str, &str); 4] = [
    ("0001_posts_stats.toml", include_str!("../../migrations/0001_posts_stats.toml")),
    ("0002_users_permissions.toml", include_str!("../../migrations/0002_users_permissions.toml")),
    ("0003_games_heroes.toml", include_str!("../../migrations/0003_games_heroes.toml")),
    ("0004_pages_traffic.toml", include_str!("../../migrations/0004_pages_traffic.toml")),
];

/// Layouts as their files give them.
pub struct LayoutFiles {
    /// In order of name.
    pub lineages: Vec<Lineage>,
    /// The built-in layouts are examples, and are registered only where no other layout is.
    pub are_built_in: bool,
}

/// What a directory holds.
pub struct Listing {
    pub sources: Vec<Source>,
    /// What is neither a layout file nor hidden.
    pub passed_over: Vec<PathBuf>,
}

struct ParsedFile<'a> {
    source: &'a Source,
    file: LayoutFile,
}

pub fn built_in() -> LayoutFiles {
    let sources = BUILT_IN.map(|(name, text)| Source::built_in(name, text));
    let files = LayoutFiles::parse(&sources).expect("the built-in files are valid");
    LayoutFiles { are_built_in: true, ..files }
}

impl LayoutFiles {
    pub fn parse(sources: &[Source]) -> anyhow::Result<Self> {
        let mut lineages = BTreeMap::<_, Lineage>::new();
        let files = parse_in_order(sources)?;
        for ParsedFile { source, file } in &files {
            let earlier_versions = lineages.remove(file.name());
            // A file is not registered yet, so it has no time of registration.
            let lineage = file
                .definition()
                .and_then(|next| Lineage::extend(earlier_versions, next, Timestamp::UNIX_EPOCH))
                .map_err(|error| source.error(file.span(error.place), error))?;
            lineages.insert(file.name().to_owned(), lineage);
        }
        let latest = |name: &str| lineages.get(name).map(|lineage| lineage.latest().as_ref());
        for versions in files.chunk_by(|a, b| a.file.name() == b.file.name()) {
            let ParsedFile { source, file } = &versions[versions.len() - 1];
            kinship::check(lineages[file.name()].latest(), latest)
                .map_err(|error| source.error(file.span(error.place), error))?;
        }
        Ok(Self { lineages: lineages.into_values().collect(), are_built_in: false })
    }

    /// The latest version of each layout.
    pub fn latest(&self) -> Vec<Arc<Layout>> {
        self.lineages.iter().map(|lineage| Arc::clone(lineage.latest())).collect()
    }
}

/// Returns the files in order of layout, then version, whatever they are called.
fn parse_in_order(sources: &[Source]) -> anyhow::Result<Vec<ParsedFile<'_>>> {
    let mut files = BTreeMap::<_, ParsedFile>::new();
    for source in sources {
        let file: LayoutFile = source.parse()?;
        let name = file.name();
        let version = file.version();
        let key = (name.to_owned(), version);
        if let Some(other) = files.get(&key) {
            let cause = format!("version {version} of {name} is also in {}", other.source.name);
            return Err(source.error(file.version_span(), cause));
        }
        files.insert(key, ParsedFile { source, file });
    }
    Ok(files.into_values().collect())
}

pub fn read(directory: &Path) -> anyhow::Result<Listing> {
    let paths = sorted_paths(directory)
        .with_context(|| format!("cannot read the directory {}", directory.display()))?;
    let mut listing = Listing { sources: Vec::new(), passed_over: Vec::new() };
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.ends_with(".toml.txt") {
            bail!("{} would not be read: remove `.txt` from its name", path.display());
        }
        // Editors and Kubernetes keep hidden files of their own in the directory.
        if name.starts_with('.') {
            continue;
        } else if name.ends_with(".toml") {
            listing.sources.push(Source::read(&path)?);
        } else {
            listing.passed_over.push(path);
        }
    }
    Ok(listing)
}

fn sorted_paths(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in directory.read_dir()? {
        paths.push(entry?.path());
    }
    paths.sort();
    Ok(paths)
}
