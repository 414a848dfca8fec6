//! Scans another program's Redis, and reads its Hashes and `BITFIELD` strings as totals. It never
//! writes there.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, anyhow, bail, ensure};
use redis::{FromRedisValue, Value};
use tokio::time::Instant;

use super::request::KeyPattern;
use crate::jobs::rows::row::{Row, RowValues, Subject};
use crate::jobs::rows::spool::Spool;
use crate::jobs::rows::validator::{RowValidator, label, quote};
use crate::jobs::steps::{Observer, deadline, progress};
use crate::layouts::cells::Part;
use crate::layouts::codec;
use crate::layouts::field::FieldType;
use crate::layouts::layout::Layout;
use crate::redis::{
    Access, Credentials, Endpoint, Options, Redis, Result, Scan, ScratchKeys, parse,
};

/// This many keys are read at a time, each of about the size of a record.
const KEYS_PER_STEP: usize = 256;
/// A Hash with a few fields too many is fetched all the same, so that the error can name one.
const STRAY_FIELDS_MAX: usize = 64;
/// One packed byte in three is printable, so a shorter string may look like text by chance.
const TEXT_BYTES_MIN: usize = 3;

pub async fn read(
    validator: &RowValidator<'_>,
    url: &str,
    pattern: &KeyPattern,
    options: Options,
    spool: &mut Spool,
    observer: &dyn Observer,
) -> anyhow::Result<()> {
    let layout = validator.layout;
    check_layout(layout)?;
    let endpoint = Endpoint::parse(url, &Credentials::default())?;
    let source = SourceRedis(Redis::new(endpoint, options, ScratchKeys::new("tallybit:")));
    let bytes_max = layout.bytes(Part::Total);
    let fields_max = layout.value_count() + STRAY_FIELDS_MAX;

    let progress = progress(observer, layout.name(), "keys read");
    let mut text_detector = TextDetector::default();
    let mut scan = source.scan(pattern.glob(), deadline()).await?;
    while let Some(found) = scan.next(deadline()).await? {
        for step in found.chunks(KEYS_PER_STEP) {
            let keys = keys_as_text(step)?;
            let values = source.read(&keys, bytes_max, fields_max, deadline()).await?;
            for (key, value) in keys.iter().zip(values) {
                text_detector.observe(key, &value);
                let row = to_row(validator, pattern, key, value)
                    .map_err(|cause| anyhow!("key {key:?}: {cause}"))?;
                spool.push(&row)?;
            }
            progress.advance(keys.len() as u64);
        }
    }
    ensure!(progress.done() > 0, "no key matches {pattern}");
    text_detector.refuse_if_all_text()
}

fn check_layout(layout: &Layout) -> anyhow::Result<()> {
    let name = layout.name();
    ensure!(
        !layout.definition.mask,
        "{name} is a mask, and programs differ in how bits are ordered"
    );
    ensure!(layout.definition.total, "{name} has `total = false`, and a key names no day");
    Ok(())
}

fn keys_as_text(keys: &[Vec<u8>]) -> anyhow::Result<Vec<&str>> {
    keys.iter()
        .map(|key| str::from_utf8(key).with_context(|| format!("key \"{}\"", key.escape_ascii())))
        .collect()
}

fn to_row(
    validator: &RowValidator,
    pattern: &KeyPattern,
    key: &str,
    value: SourceValue,
) -> Result<Row, String> {
    let id = pattern.id_in(key).unwrap_or_default();
    let record = validator.record(id)?;
    let values = decode(validator, value)?;
    Ok(Row::new(record, Subject::Total, Row::NO_LINE, values))
}

/// Notices a pattern that matches strings of text. Any bytes can be read as fields, so no single
/// string gives that away, but a source of packed fields is never text throughout.
#[derive(Default)]
struct TextDetector {
    saw_binary: bool,
    example: Option<TextExample>,
}

/// A string that is too long to be text by chance.
struct TextExample {
    key: String,
    quoted_text: String,
}

impl TextDetector {
    fn observe(&mut self, key: &str, value: &SourceValue) {
        let SourceValue::String(bytes) = value else { return };
        let text = str::from_utf8(bytes).ok().filter(|text| !text.contains(char::is_control));
        let Some(text) = text else {
            self.saw_binary = true;
            return;
        };
        if self.example.is_none() && text.len() >= TEXT_BYTES_MIN {
            self.example = Some(TextExample { key: key.to_owned(), quoted_text: quote(text) });
        }
    }

    fn refuse_if_all_text(self) -> anyhow::Result<()> {
        if !self.saw_binary
            && let Some(TextExample { key, quoted_text }) = self.example
        {
            bail!("every string is text, not packed fields: key {key:?} holds {quoted_text}");
        }
        Ok(())
    }
}

/// An error is a cause, before which the caller puts the key.
pub fn decode(validator: &RowValidator, value: SourceValue) -> Result<RowValues, String> {
    match value {
        SourceValue::Gone => Ok(Vec::new()),
        SourceValue::String(bytes) => decode_bitfield(validator, &bytes),
        SourceValue::Hash(entries) => decode_hash(validator, &entries),
        SourceValue::LongString(length) => {
            let layout_bytes = validator.layout.bytes(Part::Total);
            Err(format!("its {length} bytes are longer than the layout's {layout_bytes}"))
        }
        SourceValue::LongHash(length) => Err(format!("its {length} fields are not the layout's")),
        SourceValue::Other(kind) => Err(format!("it is a {kind}, not a Hash or a string")),
    }
}

fn decode_hash(
    validator: &RowValidator,
    entries: &[(Vec<u8>, Vec<u8>)],
) -> Result<RowValues, String> {
    let mut values = BTreeMap::new();
    for (name, text) in entries {
        let name = String::from_utf8_lossy(name);
        let text = String::from_utf8_lossy(text);
        let element = validator.layout.element(&name)?;
        let value = validator
            .value(element, Part::Total, &text)
            .map_err(|cause| format!("`{name}`: {cause}"))?;
        let earlier = values.insert(element, value);
        if earlier.is_some() {
            return Err(format!("it has `{}` under two names", label(validator.layout, element)));
        }
    }
    Ok(values.into_iter().collect())
}

/// `BITFIELD` grows a string only as far as the last field written, and reads zeros beyond.
fn decode_bitfield(validator: &RowValidator, bytes: &[u8]) -> Result<RowValues, String> {
    let mut values = Vec::new();
    let mut end_bit = 0;
    let mut ends_with_a_field = bytes.is_empty();
    for field in &validator.layout.fields {
        for element in field.elements() {
            values.push((element, codec::read(bytes, end_bit, field.kind)));
            end_bit += field.kind.bits();
            ends_with_a_field |= end_bit.div_ceil(8) == bytes.len();
        }
    }

    // The string's shape is checked first, because it explains any value that is out of range.
    let text = String::from_utf8_lossy(bytes);
    if !ends_with_a_field && text.parse::<i64>().is_ok() {
        let text = quote(&text);
        return Err(format!("it holds the text {text}, as INCR writes it, not packed fields"));
    }
    if (end_bit..bytes.len() * 8).any(|bit| codec::read(bytes, bit, FieldType::FLAG) == 1) {
        return Err("it has bits set beyond the layout's last field".to_owned());
    }
    for &(element, value) in &values {
        validator
            .check_value(element, Part::Total, value)
            .map_err(|cause| format!("`{}`: {cause}", label(validator.layout, element)))?;
    }
    Ok(values)
}

pub struct SourceRedis(pub Arc<Redis>);

pub enum SourceValue {
    Gone,
    String(Vec<u8>),
    Hash(Vec<(Vec<u8>, Vec<u8>)>),
    /// A string of this many bytes, which was not fetched.
    LongString(usize),
    /// A Hash of this many fields, which was not fetched.
    LongHash(usize),
    /// A key of the type that is named.
    Other(String),
}

impl SourceRedis {
    pub async fn scan(&self, pattern: String, deadline: Instant) -> Result<Scan> {
        Ok(Scan::start(&self.0, pattern, deadline).await?)
    }

    /// Asks for sizes first, so that a pattern that matches some huge key costs no memory.
    pub async fn read(
        &self,
        keys: &[&str],
        bytes_max: usize,
        fields_max: usize,
        deadline: Instant,
    ) -> Result<Vec<SourceValue>> {
        let types: Vec<String> = self.ask(keys, keys.iter().map(|_| "TYPE"), deadline).await?;
        // `EXISTS` stands in where there is nothing to ask, so that each key has one reply.
        let size_commands = types.iter().map(|kind| match kind.as_str() {
            "string" => "STRLEN",
            "hash" => "HLEN",
            _ => "EXISTS",
        });
        let sizes: Vec<usize> = self.ask(keys, size_commands, deadline).await?;
        let read_commands = types.iter().zip(&sizes).map(|(kind, &size)| match kind.as_str() {
            "string" if size <= bytes_max => "GET",
            "hash" if size <= fields_max => "HGETALL",
            _ => "EXISTS",
        });
        let replies: Vec<Value> = self.ask(keys, read_commands, deadline).await?;

        let mut values = Vec::with_capacity(keys.len());
        for ((kind, size), reply) in types.into_iter().zip(sizes).zip(replies) {
            values.push(match kind.as_str() {
                "none" => SourceValue::Gone,
                "string" if size > bytes_max => SourceValue::LongString(size),
                "string" if reply == Value::Nil => SourceValue::Gone,
                "string" => SourceValue::String(parse(reply)?),
                "hash" if size > fields_max => SourceValue::LongHash(size),
                "hash" => SourceValue::Hash(parse(reply)?),
                _ => SourceValue::Other(kind),
            });
        }
        Ok(values)
    }

    /// Runs one of `commands` on each of `keys`.
    async fn ask<T: FromRedisValue>(
        &self,
        keys: &[&str],
        commands: impl Iterator<Item = &'static str>,
        deadline: Instant,
    ) -> Result<Vec<T>> {
        let calls = commands.zip(keys).map(|(command, key)| self.0.command(command, key));
        let replies = self.0.run(Access::Read, calls.collect(), deadline).await;
        replies.into_iter().map(|reply| Ok(parse(reply?)?)).collect()
    }
}
