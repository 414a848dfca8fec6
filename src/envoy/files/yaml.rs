//! Parses YAML as the Go service's library does, and checks a file's keys and the types of its values.
//!
//! The Go service takes any of its keys at any depth, and passes over one that is misplaced. Such a
//! file has to load here too, so that is only a warning.

use std::fmt;

use anyhow::ensure;
use serde::Deserialize;
use serde::de::{DeserializeOwned, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_saphyr::{DuplicateKeyPolicy, Spanned, UserMessageFormatter};

use crate::source::Source;

const TOP_KEYS: &[&str] = &["domain", "descriptors"];
const DESCRIPTOR_KEYS: &[&str] = &[
    "key",
    "value",
    "rate_limit",
    "descriptors",
    "shadow_mode",
    "quota_mode",
    "share_threshold",
    "metadata",
    "detailed_metric",
    "value_to_metric",
];
const RATE_LIMIT_KEYS: &[&str] =
    &["unit", "unit_multiplier", "requests_per_unit", "unlimited", "name", "replaces"];
const REPLACED_KEYS: &[&str] = &["name"];

/// `None` if the file is empty.
pub fn parse<T: DeserializeOwned>(source: &Source) -> anyhow::Result<Option<T>> {
    let options = serde_saphyr::options! {
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        budget: serde_saphyr::budget! { enforce_alias_anchor_ratio: false },
        // A snippet would quote the lines around, whose values may be API keys.
        with_snippet: false,
    };
    let documents: Vec<Option<T>> =
        serde_saphyr::from_str_multiple_with_options(&source.text, options).map_err(|error| {
            let line = error.location().map_or(1, |location| location.line());
            source.error_on_line(line, error.render_with_formatter(&UserMessageFormatter))
        })?;
    // A last `---` begins an empty document.
    let mut documents = documents.into_iter().flatten();
    let first = documents.next();
    ensure!(
        documents.next().is_none(),
        "{} holds several YAML documents: give each a file of its own",
        source.name
    );
    Ok(first)
}

pub fn line_of<T>(value: &Spanned<T>) -> u64 {
    value.defined.line()
}

enum Shape {
    Map(Vec<(Spanned<String>, Shape)>),
    List(Vec<Shape>),
    Fraction,
    /// A whole number that fits a u32.
    Count,
    Null,
    OtherScalar,
}

/// Returns the warnings.
pub fn check_keys(source: &Source) -> anyhow::Result<Vec<String>> {
    let mut warnings = Vec::new();
    if let Some(file) = parse(source)? {
        check_map(source, &file, TOP_KEYS, &mut warnings)?;
    }
    Ok(warnings)
}

fn check_map(
    source: &Source,
    map: &Shape,
    expected: &[&str],
    warnings: &mut Vec<String>,
) -> anyhow::Result<()> {
    let Shape::Map(members) = map else { return Ok(()) };
    for (key, value) in members {
        let name = key.value.as_str();
        let here = |cause: String| source.error_on_line(line_of(key), cause);
        if ![TOP_KEYS, DESCRIPTOR_KEYS, RATE_LIMIT_KEYS].iter().any(|keys| keys.contains(&name)) {
            return Err(here(format!(
                "unknown key {name:?}; here there may be {}",
                expected.join(", ")
            )));
        }
        if !expected.contains(&name) {
            warnings.push(
                here(format!("`{name}` has no effect here: check its indentation")).to_string(),
            );
        } else if let Some(wanted) = missed_shape(name, value) {
            return Err(here(format!("`{name}` takes {wanted}")));
        }
        let expected_below = match name {
            "metadata" => continue,
            "rate_limit" => RATE_LIMIT_KEYS,
            "replaces" => REPLACED_KEYS,
            _ => DESCRIPTOR_KEYS,
        };
        match value {
            Shape::Fraction => {
                return Err(here(format!(
                    "`{name}` is a number with a fraction or an exponent: write a whole one, or quote it"
                )));
            }
            Shape::List(items) if !items.iter().all(|item| matches!(item, Shape::Map(_))) => {
                return Err(here(format!("`{name}` is a list of something other than maps")));
            }
            Shape::List(items) => {
                items
                    .iter()
                    .try_for_each(|item| check_map(source, item, expected_below, warnings))?;
            }
            _ => check_map(source, value, expected_below, warnings)?,
        }
    }
    Ok(())
}

/// What the key takes, if `value` is something else.
fn missed_shape(key: &str, value: &Shape) -> Option<&'static str> {
    match (key, value) {
        (_, Shape::Null)
        | ("descriptors" | "replaces", Shape::List(_))
        | ("rate_limit", Shape::Map(_))
        | ("requests_per_unit" | "unit_multiplier", Shape::Count) => None,
        ("descriptors" | "replaces", _) => Some("a list, with a `-` before each item"),
        ("rate_limit", _) => Some("a map, with a `unit` and `requests_per_unit`"),
        ("requests_per_unit" | "unit_multiplier", _) => {
            Some("a whole number from 0 to 4294967295, without quotes")
        }
        _ => None,
    }
}

impl<'de> Deserialize<'de> for Shape {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ShapeVisitor)
    }
}

struct ShapeVisitor;

impl<'de> Visitor<'de> for ShapeVisitor {
    type Value = Shape;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose())
            .collect::<Result<_, _>>()
            .map(Shape::Map)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Shape, A::Error> {
        std::iter::from_fn(|| list.next_element().transpose())
            .collect::<Result<_, _>>()
            .map(Shape::List)
    }

    fn visit_f64<E: Error>(self, _: f64) -> Result<Shape, E> {
        Ok(Shape::Fraction)
    }

    fn visit_str<E: Error>(self, _: &str) -> Result<Shape, E> {
        Ok(Shape::OtherScalar)
    }

    fn visit_bool<E: Error>(self, _: bool) -> Result<Shape, E> {
        Ok(Shape::OtherScalar)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<Shape, E> {
        Ok(u32::try_from(number).map_or(Shape::OtherScalar, |_| Shape::Count))
    }

    fn visit_u64<E: Error>(self, number: u64) -> Result<Shape, E> {
        Ok(u32::try_from(number).map_or(Shape::OtherScalar, |_| Shape::Count))
    }

    fn visit_unit<E: Error>(self) -> Result<Shape, E> {
        Ok(Shape::Null)
    }
}
