//! The version that would pack a layout, and its file.

use std::fmt::Write;

use serde::Serialize;

use super::definition::{Definition, FieldDefinition, Ids, StorageChoice};
use super::layout::Layout;

/// The version after `layout`, which differs only in being packed. `None` if it cannot be.
pub fn packed_version(layout: &Layout, expected_records: u64) -> Option<Layout> {
    let mut next = Definition {
        version: layout.definition.version + 1,
        ids: Ids::Any,
        storage: StorageChoice::Packed,
        expected_records: Some(expected_records),
        dropped: Vec::new(),
        ..layout.definition.clone()
    };
    next.fields.iter_mut().for_each(|field| field.renamed_from = None);
    Layout::new(next, Some(layout)).ok()
}

/// The file of a version from [`packed_version`].
pub fn file_text(definition: &Definition) -> String {
    let Definition { layout, version, storage, expected_records, daily, changes, parents, .. } =
        definition;
    let mut lines = Members::default();
    lines.add("layout", Some(layout)).add("version", Some(version)).add("storage", Some(storage));
    lines
        .add("expected_records", *expected_records)
        .add("total", (!definition.total).then_some(false));
    lines.add("daily", daily.as_ref()).add("changes", *changes);
    for (name, parent) in parents {
        lines.add(&format!("parents.{name}"), Some(parent));
    }
    if definition.mask {
        let names = |only_retired: bool| {
            let flags = definition.fields.iter().filter(|flag| flag.retired || !only_retired);
            Some(Vec::from_iter(flags.map(|flag| &flag.name))).filter(|names| !names.is_empty())
        };
        lines.add("flags", names(false)).add("retired", names(true));
        return lines.0.join("\n") + "\n";
    }
    let mut text = lines.0.join("\n") + "\nfields = [\n";
    for field in &definition.fields {
        writeln!(text, "  {{ {} }},", field_members(field).0.join(", "))
            .expect("a String takes any text");
    }
    text + "]\n"
}

fn field_members(field: &FieldDefinition) -> Members {
    let mut members = Members::default();
    members.add("name", Some(&field.name)).add("sum", field.sum.as_ref());
    if !field.is_sum() {
        members.add("type", Some(field.kind)).add("overflow", Some(field.overflow));
        members.add("min", (field.min != field.kind.min()).then_some(field.min));
        members.add("max", (field.max != field.kind.max()).then_some(field.max));
        members.add("len", field.len).add("alert", (!field.alert).then_some(false));
        members.add("choice", field.choice.as_ref()).add("once", field.once);
    }
    members.add("ranked", field.ranked.then_some(true));
    members
}

/// Each is a name, `=` and a value, in the order in which files usually have them.
#[derive(Default)]
struct Members(Vec<String>);

impl Members {
    fn add(&mut self, name: &str, value: Option<impl Serialize>) -> &mut Self {
        let in_toml = |value| toml::Value::try_from(value).expect("a definition came from TOML");
        self.0.extend(value.map(|value| format!("{name} = {}", in_toml(value))));
        self
    }
}
