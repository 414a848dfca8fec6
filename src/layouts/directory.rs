//! Finds the layout files, and chains each layout's versions into a lineage.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use jiff::Timestamp;

use super::file::LayoutFile;
use super::lineage::{LayoutFiles, Lineage};
use crate::source::Source;

/// The name and the text of each layout file that is used when no directory is given.
pub const BUILT_IN: [(&str, &str); 4] = [
    ("0001_posts_stats.toml", include_str!("../../migrations/0001_posts_stats.toml")),
    ("0002_users_permissions.toml", include_str!("../../migrations/0002_users_permissions.toml")),
    ("0003_games_heroes.toml", include_str!("../../migrations/0003_games_heroes.toml")),
    ("0004_pages_traffic.toml", include_str!("../../migrations/0004_pages_traffic.toml")),
];

/// Built-in layouts whose names were free in an earlier release, and so may be taken.
const YIELDING: [&str; 1] = ["pages/traffic"];

struct ParsedFile<'a> {
    source: &'a Source,
    file: LayoutFile,
}

/// Every layout in `directory`, or the built-in ones, each with all its versions.
pub fn load(directory: Option<&Path>) -> anyhow::Result<Vec<LayoutFiles>> {
    let sources = match directory {
        Some(directory) => read_sources(directory)?,
        None => BUILT_IN.iter().map(|(name, text)| Source::built_in(name, text)).collect(),
    };
    let mut lineages = BTreeMap::new();
    for ParsedFile { source, file } in parse_in_order(&sources)? {
        let earlier_versions = lineages.remove(file.name());
        // A file is not registered yet, so it has no time of registration.
        let lineage = file
            .definition()
            .and_then(|next| Lineage::extend(earlier_versions, next, Timestamp::UNIX_EPOCH))
            .map_err(|error| source.error(file.span(error.place), error))?;
        lineages.insert(file.name().to_owned(), lineage);
    }
    let is_built_in = directory.is_none();
    let files = lineages.into_iter().map(|(name, lineage)| LayoutFiles {
        lineage,
        yields: is_built_in && YIELDING.contains(&name.as_str()),
    });
    Ok(files.collect())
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

fn read_sources(directory: &Path) -> anyhow::Result<Vec<Source>> {
    let paths = sorted_paths(directory)
        .with_context(|| format!("cannot read the directory {}", directory.display()))?;
    let mut sources = Vec::new();
    for path in paths {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.ends_with(".toml.txt") {
            bail!("{} would not be read: remove `.txt` from its name", path.display());
        }
        // Editors and Kubernetes keep hidden files of their own in the directory.
        let is_hidden = name.starts_with('.');
        if name.ends_with(".toml") && !is_hidden {
            sources.push(Source::read(&path)?);
        }
    }
    Ok(sources)
}

fn sorted_paths(directory: &Path) -> io::Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in directory.read_dir()? {
        paths.push(entry?.path());
    }
    paths.sort();
    Ok(paths)
}
