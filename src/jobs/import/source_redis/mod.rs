//! Scans another program's Redis, and reads its keys as totals or as actors. It never writes there.

mod hashes;
pub mod pattern;
mod server;
mod strings;

use anyhow::{Context, anyhow, ensure};

use self::hashes::{HashReader, HashValues};
use self::pattern::KeyPattern;
use self::server::{SourceServer, TypedKey};
use self::strings::{TextDetector, decode_bitfield};
use crate::id::Id;
use crate::jobs::rows::intake::Intake;
use crate::jobs::rows::row::{Row, RowValues, Subject};
use crate::jobs::rows::validator::quote;
use crate::jobs::steps::{deadline, progress};
use crate::layouts::cells::{Element, Part};
use crate::layouts::layout::{Layout, RecordId};
use crate::redis::{Options, Result};

/// This many keys are read at a time.
const KEYS_PER_STEP: usize = 256;
/// No number that fits 64 bits is this long, however `INCR` or `INCRBYFLOAT` writes it.
const NUMBER_BYTES_MAX: usize = 64;

/// How the keys are read. `F` is a field: its name at first, and then its element.
#[derive(Clone, Copy)]
pub enum Reading<F> {
    /// Hashes by the names of their fields, and strings as `BITFIELD` values unless they are text.
    Records,
    /// The same, with no doubt about any string.
    Bitfields,
    /// Strings that `INCR` wrote, as one field.
    Counters(F),
    /// Sets and Sorted sets, as the actors of one field.
    Actors(F),
}

pub struct SourceRedis {
    server: SourceServer,
    pattern: KeyPattern,
    reading: Reading<Element>,
}

impl SourceRedis {
    pub fn new(
        layout: &Layout,
        url: &str,
        pattern: &KeyPattern,
        reading: Reading<&str>,
        options: Options,
    ) -> anyhow::Result<Self> {
        let name = layout.name();
        ensure!(
            !layout.definition.mask,
            "{name} is a mask, and programs differ in how bits are ordered"
        );
        ensure!(layout.definition.total, "{name} has `total = false`, and a key names no day");
        let element = |label| {
            let stored = |element| layout.field_of(element).check_is_stored().map(|()| element);
            layout.element(label).and_then(stored).map_err(|cause| anyhow!(cause))
        };
        let reading = match reading {
            Reading::Records => Reading::Records,
            Reading::Bitfields => Reading::Bitfields,
            Reading::Counters(label) => Reading::Counters(element(label).context("--field")?),
            Reading::Actors(label) => Reading::Actors(element(label).context("--actors")?),
        };
        Ok(Self { server: SourceServer::new(url, options)?, pattern: pattern.clone(), reading })
    }

    pub async fn read(&self, intake: &mut Intake<'_>) -> anyhow::Result<()> {
        let progress = progress(intake.observer, intake.validator.layout.name(), "keys read");
        let hashes = HashReader::new(intake)?;
        let mut reader = KeyReader { source: self, intake, hashes, text: TextDetector::default() };
        let mut scan = self.server.scan(self.pattern.glob()).await?;
        while let Some(found) = scan.next(deadline()).await? {
            for step in found.chunks(KEYS_PER_STEP) {
                reader.read_step(step).await?;
                progress.advance(step.len() as u64);
            }
        }
        ensure!(progress.done() > 0, "no key matches {}", self.pattern);
        reader.hashes.finish(reader.intake.observer)?;
        reader.text.refuse_if_all_text()
    }

    /// For each record and actor, whether the record's key has that member now.
    pub async fn has_actors(
        &self,
        actors: impl Iterator<Item = (&RecordId, &Id)>,
    ) -> Result<Vec<bool>> {
        let members =
            actors.map(|(record, actor)| (self.pattern.key_of(record.id.as_str()), actor.as_str()));
        self.server.has_members(&members.collect::<Vec<_>>()).await
    }
}

struct KeyReader<'r, 'a> {
    source: &'r SourceRedis,
    intake: &'r mut Intake<'a>,
    hashes: HashReader<'a>,
    text: TextDetector,
}

/// A key that is to be read, and its record.
type RecordKey<'k> = (TypedKey<'k>, RecordId);

impl KeyReader<'_, '_> {
    async fn read_step(&mut self, found: &[Vec<u8>]) -> anyhow::Result<()> {
        let mut names = Vec::with_capacity(found.len());
        for name in found {
            match str::from_utf8(name) {
                Ok(name) if self.intake.skips(self.id_in(name)) => {}
                Ok(name) => names.push(name),
                Err(_) => self
                    .intake
                    .reject(format_args!("key \"{}\" is not UTF-8", name.escape_ascii()))?,
            }
        }
        let (mut strings, mut hashes, mut sets) = (Vec::new(), Vec::new(), Vec::new());
        for key in self.source.server.with_types(&names).await? {
            let record = self
                .check_type(&key.kind)
                .and_then(|()| self.intake.validator.record(self.id_in(key.name)));
            match (key.kind.as_str(), record) {
                ("none", _) => {}
                (_, Err(cause)) => self.intake.reject(fault(&key, &cause))?,
                ("string", Ok(record)) => strings.push((key, record)),
                ("hash", Ok(record)) => hashes.push((key, record)),
                (_, Ok(record)) => sets.push((key, record)),
            }
        }
        self.read_strings(&strings).await?;
        self.read_hashes(&hashes).await?;
        self.read_sets(&sets).await
    }

    fn id_in<'k>(&self, key: &'k str) -> &'k str {
        self.source.pattern.id_in(key).unwrap_or_default()
    }

    fn check_type(&self, kind: &str) -> Result<(), String> {
        let is_mapped = !self.intake.dialect.mappings.is_empty();
        let (what, advice) = match (kind, self.source.reading) {
            ("hash", Reading::Records | Reading::Bitfields)
            | ("string", Reading::Bitfields | Reading::Counters(_))
            | ("set" | "zset", Reading::Actors(_)) => return Ok(()),
            ("string", Reading::Records) if !is_mapped => return Ok(()),
            ("string", _) => ("string", "which --field FIELD or --bitfield reads"),
            ("hash", _) => ("Hash", "which is read without --field and --actors"),
            ("set", _) => ("Set", "which --actors FIELD reads"),
            ("zset", _) => ("Sorted set", "which --actors FIELD reads"),
            _ => (kind, "which cannot be imported"),
        };
        Err(format!("it is a {what}, {advice}. A narrower --match leaves it out"))
    }

    async fn read_strings(&mut self, keys: &[RecordKey<'_>]) -> anyhow::Result<()> {
        let validator = self.intake.validator;
        // One byte more shows that a string is too long.
        let length = validator.layout.bytes(Part::Total).max(NUMBER_BYTES_MAX) + 1;
        let strings = self.source.server.string_starts(&names_of(keys), length).await?;
        // An empty string cannot be told from a key that has just gone, and holds no number.
        for (key, bytes) in keys.iter().zip(strings).filter(|(_, bytes)| !bytes.is_empty()) {
            let values = match self.source.reading {
                Reading::Counters(_) if bytes.len() > NUMBER_BYTES_MAX => {
                    Err("it is too long for a number".to_owned())
                }
                Reading::Counters(element) => validator
                    .value(element, Part::Total, String::from_utf8_lossy(&bytes).trim())
                    .map(|value| vec![(element, value)]),
                Reading::Bitfields => decode_bitfield(validator, &bytes),
                _ => self
                    .text
                    .observe(key.0.name, &bytes)
                    .and_then(|()| decode_bitfield(validator, &bytes)),
            };
            self.push_total(key, values)?;
        }
        Ok(())
    }

    async fn read_hashes(&mut self, keys: &[RecordKey<'_>]) -> anyhow::Result<()> {
        let mut hashes: Vec<Result<HashValues, String>> =
            keys.iter().map(|_| Ok(HashValues::default())).collect();
        let visit = |position: usize, name: &[u8], text: &[u8]| {
            if let Ok(values) = &mut hashes[position]
                && let Err(cause) = self.hashes.read(values, name, text)
            {
                self.intake.reject(fault(&keys[position].0, &cause))?;
                hashes[position] = Err(cause);
            }
            Ok(())
        };
        self.source.server.visit_entries(&names_of(keys), visit).await?;
        for (key, values) in keys.iter().zip(hashes).filter(|(_, values)| values.is_ok()) {
            self.push_total(key, values.map(RowValues::from))?;
        }
        Ok(())
    }

    async fn read_sets(&mut self, keys: &[RecordKey<'_>]) -> anyhow::Result<()> {
        let Reading::Actors(element) = self.source.reading else { return Ok(()) };
        let visit = |position: usize, member: &[u8], _score: &[u8]| {
            let (key, record) = &keys[position];
            let text = str::from_utf8(member).map_err(|_| "it is not UTF-8".to_owned());
            match text.and_then(|text| Id::new(text).map_err(|cause| cause.to_string())) {
                Ok(actor) => {
                    let subject = Subject::Actor(actor);
                    self.intake.push(&Row::new(
                        record.clone(),
                        subject,
                        Row::NO_LINE,
                        vec![(element, 1)],
                    ))
                }
                Err(cause) => {
                    let member = quote(&String::from_utf8_lossy(member));
                    self.intake.reject(fault(key, &format!("its member {member}: {cause}")))
                }
            }
        };
        self.source.server.visit_entries(&names_of(keys), visit).await
    }

    fn push_total(
        &mut self,
        (key, record): &RecordKey,
        values: Result<RowValues, String>,
    ) -> anyhow::Result<()> {
        match values {
            Ok(values) => {
                self.intake.push(&Row::new(record.clone(), Subject::Total, Row::NO_LINE, values))
            }
            Err(cause) => self.intake.reject(fault(key, &cause)),
        }
    }
}

fn names_of<'r, 'k>(keys: &'r [RecordKey<'k>]) -> Vec<&'r TypedKey<'k>> {
    keys.iter().map(|(key, _)| key).collect()
}

fn fault(key: &TypedKey, cause: &str) -> String {
    format!("key {}: {cause}", quote(key.name))
}
