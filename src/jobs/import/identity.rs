//! What `--mode add` knows a source by.
//!
//! Stored checkpoints hold these digests, so the way that they are made must never change.

use std::path::Path;

use super::source_redis::Reading;
use super::source_redis::pattern::KeyPattern;
use crate::digest::Digest;
use crate::jobs::rows::intake::Mapping;

pub struct SourceIdentity {
    /// Names the source's checkpoint.
    pub digest: Digest,
    /// A hash of what a rerun has to have in common with the first run, beside the digest.
    pub origin: Option<String>,
    pub is_redis: bool,
    /// For a file, names the checkpoint that says which source last came from its path.
    pub path: Option<Digest>,
    /// For a source that has a name, the digest that it would have without one.
    pub unnamed: Option<Digest>,
}

impl SourceIdentity {
    /// A file is known by its rows, so saving it in another format does not make it a new source.
    pub fn of_file(content: Digest, path: Option<&Path>, name: Option<&str>) -> Self {
        Self {
            digest: name.map_or(content, digest_of_name),
            origin: name.map(|_| content.hex()),
            is_redis: false,
            path: path
                .map(|path| Digest::of([b"path ", path.as_os_str().as_encoded_bytes()].concat())),
            unnamed: name.map(|_| content),
        }
    }

    /// Names the checkpoint of the likes that `--actors` has under way.
    pub fn unconfirmed(&self) -> Digest {
        let origin = self.origin.as_deref().unwrap_or_default();
        Digest::of(format!("unconfirmed {} {origin}", self.digest.hex()))
    }

    /// The numbers in a source Redis can change between two runs, so it is known by its pattern.
    pub fn of_redis(
        url: &str,
        pattern: &KeyPattern,
        reading: Reading<&str>,
        mappings: &[Mapping],
        name: Option<&str>,
    ) -> Self {
        let mut parts: Vec<_> =
            mappings.iter().map(|map| format!("map {}={}", map.source, map.target)).collect();
        parts.sort();
        parts.insert(0, address(url));
        match reading {
            Reading::Records | Reading::Bitfields => {}
            Reading::Counters(field) => parts.push(format!("field {field}")),
            Reading::Actors(field) => parts.push(format!("actors {field}")),
        }
        parts.extend(name.map(|_| format!("match {pattern}")));
        let unnamed = Digest::of(format!("redis {pattern}"));
        Self {
            digest: name.map_or(unnamed, digest_of_name),
            origin: Some(Digest::of(parts.join("\n")).hex()),
            is_redis: true,
            path: None,
            unnamed: name.map(|_| unnamed),
        }
    }
}

fn digest_of_name(name: &str) -> Digest {
    Digest::of(format!("name {name}"))
}

/// Neither a new password nor spelling out database 0 makes a URL another address.
fn address(url: &str) -> String {
    let (_scheme, after_scheme) = url.trim().split_once("://").unwrap_or_default();
    let after_credentials = after_scheme.rsplit('@').next().unwrap_or_default();
    let (address, query) = after_credentials.split_once('?').unwrap_or((after_credentials, ""));
    let address = address.trim_end_matches('/').trim_end_matches("/0");
    let database = query.split('&').find_map(|pair| pair.strip_prefix("db=")).unwrap_or("0");
    format!("{address} {database}")
}
