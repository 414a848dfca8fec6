//! Describes how one version of a layout differs from another.

use serde::Serialize;
use serde_json::{Map, Value};

use super::definition::{Definition, FieldDefinition};
use super::layout::Layout;

/// The fields of `old` whose values are gone in `new`.
pub fn dropped<'a>(old: &'a Layout, new: &'a Layout) -> impl Iterator<Item = &'a str> {
    let gone =
        old.fields.iter().filter(|field| !field.is_sum() && new.numbered(field.number).is_none());
    gone.map(|field| field.name.as_str())
}

/// A field whose values are kept under another name.
pub struct Rename {
    pub from: String,
    pub to: String,
}

pub fn renames(old: &Layout, new: &Layout) -> Vec<Rename> {
    let mut renames = Vec::new();
    for field in &new.fields {
        if let Some(before) = old.numbered(field.number)
            && before.name != field.name
        {
            renames.push(Rename { from: before.name.clone(), to: field.name.clone() });
        }
    }
    renames
}

/// How `new` differs from `old`, with a line for each change. They may be successive versions, or
/// two texts of the same version.
pub fn differences(old: &Definition, new: &Definition) -> Vec<String> {
    let mut lines = changed_members(old, new, &["version", "fields", "dropped"]);
    lines.extend(changed_fields(old, new));
    if old.version == new.version && old.dropped != new.dropped {
        lines.push(format!("dropped {:?} -> {:?}", old.dropped, new.dropped));
    }
    lines
}

fn changed_fields(old: &Definition, new: &Definition) -> Vec<String> {
    // Between versions, a rename already shows as a change of name. Within one version,
    // `renamed_from` may be the only thing that differs.
    let ignored: &[&str] = if old.version == new.version { &[] } else { &["renamed_from"] };

    let mut lines = Vec::new();
    let mut kept_positions = Vec::new();
    for field in &new.fields {
        let Some(position) = position_in(old, field) else {
            lines.push(format!("add `{}`", field.name));
            continue;
        };
        kept_positions.push(position);
        let changes = changed_members(&old.fields[position], field, ignored);
        if !changes.is_empty() {
            lines.push(format!("`{}`: {}", field.name, changes.join(", ")));
        }
    }
    for (position, field) in old.fields.iter().enumerate() {
        if !kept_positions.contains(&position) {
            let loss = if field.is_sum() { "" } else { " and its values" };
            lines.push(format!("drop `{}`{loss}", field.name));
        }
    }
    if let Some(pair) = kept_positions.windows(2).find(|pair| pair[0] > pair[1]) {
        let first = &old.fields[pair[0]].name;
        let second = &old.fields[pair[1]].name;
        lines.push(format!("reorder: `{first}` now comes before `{second}`"));
    }
    lines
}

/// Where `field` was in `old`, under its own name or the one that it is renamed from.
fn position_in(old: &Definition, field: &FieldDefinition) -> Option<usize> {
    let position_of = |name: &str| old.fields.iter().position(|old| old.name == name);
    position_of(&field.name).or_else(|| position_of(field.renamed_from.as_deref()?))
}

/// Members are matched by name, because one that has its default can be absent from the JSON.
fn changed_members<T: Serialize>(old: &T, new: &T, ignored: &[&str]) -> Vec<String> {
    let old = members(old);
    let new = members(new);
    let only_in_new = new.keys().filter(|name| !old.contains_key(*name));

    let mut lines = Vec::new();
    for name in old.keys().chain(only_in_new) {
        let before = old.get(name);
        let after = new.get(name);
        if before != after && !ignored.contains(&name.as_str()) {
            lines.push(format!("{name} {} -> {}", show(before), show(after)));
        }
    }
    lines
}

fn members(value: &impl Serialize) -> Map<String, Value> {
    match serde_json::to_value(value) {
        Ok(Value::Object(members)) => members,
        _ => Map::new(),
    }
}

fn show(member: Option<&Value>) -> String {
    match member {
        None => "default".into(),
        Some(Value::Null) => "none".into(),
        Some(value) => value.to_string().replace('"', ""),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_member_that_one_side_leaves_out_does_not_shift_the_others() {
        let without = json!({ "min": 0, "max": 9 });
        let with = json!({ "min": 0, "ranked": true, "max": 9 });
        assert_eq!(changed_members(&without, &with, &[]), ["ranked default -> true"]);
        assert_eq!(changed_members(&with, &without, &[]), ["ranked true -> default"]);
    }

    #[test]
    fn only_a_null_is_shown_as_none() {
        let old = json!({ "name": "nulls", "len": null });
        let new = json!({ "name": "blanks", "len": 2 });
        assert_eq!(changed_members(&old, &new, &[]), ["name nulls -> blanks", "len none -> 2"]);
    }
}
