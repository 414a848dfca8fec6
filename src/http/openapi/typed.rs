//! Gives a layout its own copy of each schema that holds values, with its fields as properties.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::operation::labels;
use crate::domain::cells::Field;
use crate::domain::layout::Layout;
use crate::http::route_doc::{Schemas, reference_to};

const REFERENCE_PREFIX: &str = "#/components/schemas/";

/// The schemas that are maps by field name.
const MAPS: [&str; 4] = ["Values", "DayValues", "Sums", "Amounts"];

/// Renames the schemas of one layout's routes, and the references to them.
pub struct Specializer {
    prefix: String,
    /// The maps, and all that refers to them, however indirectly.
    names: BTreeSet<String>,
}

impl Specializer {
    /// `taken` has the prefixes of other layouts. `a_b/c` and `a/b_c` would have the same.
    pub fn new(layout: &Layout, schemas: &Schemas, taken: &mut BTreeSet<String>) -> Self {
        let mut prefix: String = layout.name().split(['/', '_', '-']).map(capitalized).collect();
        while !taken.insert(prefix.clone()) {
            prefix.push('X');
        }
        let mut names = BTreeSet::from(MAPS.map(String::from));
        while let Some(name) = schemas.iter().find_map(|(name, schema)| {
            (!names.contains(name) && refers_to_any(schema, &names)).then_some(name)
        }) {
            names.insert(name.clone());
        }
        Self { prefix, names }
    }

    pub fn schemas(&self, layout: &Layout, general: Schemas) -> Schemas {
        let mut own = Schemas::new();
        for (name, mut schema) in general {
            add_fields(layout, &name, &mut schema);
            self.redirect_references(&mut schema);
            let prefix = if self.names.contains(&name) { &self.prefix[..] } else { "" };
            own.insert(format!("{prefix}{name}"), schema);
        }
        own
    }

    pub fn redirect_references(&self, value: &mut Value) {
        if let Some(name) = referred_name(value).filter(|name| self.names.contains(*name)) {
            value["$ref"] = format!("{REFERENCE_PREFIX}{}{name}", self.prefix).into();
        }
        match value {
            Value::Object(members) => {
                members.values_mut().for_each(|member| self.redirect_references(member))
            }
            Value::Array(items) => items.iter_mut().for_each(|item| self.redirect_references(item)),
            _ => {}
        }
    }
}

fn capitalized(word: &str) -> String {
    let (first, rest) = word.split_at_checked(1).unwrap_or_default();
    first.to_ascii_uppercase() + rest
}

fn referred_name(value: &Value) -> Option<&str> {
    value.get("$ref")?.as_str()?.strip_prefix(REFERENCE_PREFIX)
}

fn refers_to_any(value: &Value, names: &BTreeSet<String>) -> bool {
    referred_name(value).is_some_and(|name| names.contains(name))
        || match value {
            Value::Object(members) => members.values().any(|member| refers_to_any(member, names)),
            Value::Array(items) => items.iter().any(|item| refers_to_any(item, names)),
            _ => false,
        }
}

/// A reply may gain fields with a new version of the layout, so no map forbids others.
fn add_fields(layout: &Layout, name: &str, schema: &mut Value) {
    let all = layout.fields.iter();
    let with_days = all.clone().filter(|field| field.has_history);
    let (properties, are_required): (Map<_, _>, _) = match name {
        "Values" => (all.map(|field| property(field, "Number")).collect(), true),
        "DayValues" => (with_days.map(|field| property(field, "Number")).collect(), true),
        "Sums" => (with_days.map(|field| property(field, "Sum")).collect(), false),
        "Amounts" => (
            labels(layout).into_iter().map(|label| (label, reference_to("Integer"))).collect(),
            false,
        ),
        _ => return,
    };
    *schema = json!({ "type": "object", "description": schema["description"] });
    if are_required {
        schema["required"] = properties.keys().cloned().collect();
    }
    schema["properties"] = properties.into();
}

fn property(field: &Field, number: &str) -> (String, Value) {
    let schema = match field.len {
        Some(_) => json!({ "type": "array", "items": reference_to(number) }),
        None => reference_to(number),
    };
    (field.name.clone(), schema)
}
