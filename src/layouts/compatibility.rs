//! Which changes from one version of a layout to the next are safe.

use std::collections::{HashMap, HashSet};

use super::definition::{Definition, DefinitionError, FieldDefinition, Place};
use super::layout::Layout;
use super::parents::Parent;

/// What the checks need to know of the version before. Positions are those of `definition.fields`.
pub struct PreviousVersion<'a> {
    pub definition: &'a Definition,
    /// Each field's position by its name, and by its former names.
    pub names: &'a HashMap<String, usize>,
    /// For each field, whether day slices have cells for it.
    pub has_slices: Vec<bool>,
    /// How many field numbers this and earlier versions have given out.
    pub numbers_used: usize,
}

impl PreviousVersion<'_> {
    fn field(&self, position: usize) -> &FieldDefinition {
        &self.definition.fields[position]
    }

    /// The position of the field that requests reach by this name.
    fn find(&self, name: &str) -> Option<usize> {
        self.names.get(name).copied().filter(|&position| !self.field(position).retired)
    }
}

/// For each field of `next`, the position of its ancestor: the field of `previous` whose values it
/// takes over.
///
/// Refuses every change that could misread or lose a stored value.
pub fn ancestors(
    previous: Option<&PreviousVersion>,
    next: &Definition,
) -> Result<Vec<Option<usize>>, DefinitionError> {
    let expected = previous.map_or(1, |previous| previous.definition.version + 1);
    if next.version != expected {
        let cause =
            format!("version {expected} of {} is missing: versions have no gaps", next.layout);
        return Err(Place::Member("version").error(cause));
    }
    let Some(previous) = previous else {
        if let Some(position) = next.fields.iter().position(|field| field.renamed_from.is_some()) {
            return Err(Place::Field(position).error("version 1 has nothing to rename"));
        }
        return Ok(vec![None; next.fields.len()]);
    };
    check_options(previous.definition, next)?;
    if previous.numbers_used + next.fields.len() > usize::from(u16::MAX) {
        return Err(Place::Member("fields").error("the layout has used up its field numbers"));
    }
    match_fields(previous, next)
}

fn check_options(old: &Definition, new: &Definition) -> Result<(), DefinitionError> {
    let refuse = |member, cause: &str| Err(Place::Member(member).error(cause));
    if old.mask != new.mask {
        return refuse("layout", "a layout cannot change between `fields` and `flags`");
    }
    if old.total != new.total {
        return refuse("total", "`total` cannot change: stored slices would be misread");
    }
    if old.ttl_seconds != new.ttl_seconds {
        let cause = "`ttl_seconds` cannot change: stored records would keep the old expiry";
        return refuse("ttl_seconds", cause);
    }
    match (&old.daily, &new.daily) {
        (Some(_), None) => {
            refuse("daily", "`daily` cannot be removed: stored slices would be lost")
        }
        (Some(old), Some(new)) if old.zone.name() != new.zone.name() => {
            refuse("daily", "the `zone` cannot change: stored slices would mean other hours")
        }
        _ => Ok(()),
    }
}

/// A link that `migrate` has not reached keeps its ids, which would mean other records.
pub(super) fn check_parent_names(earlier: &Layout, new: &Layout) -> Result<(), DefinitionError> {
    for (position, Parent { name, layout, .. }) in new.parents.iter().enumerate() {
        if let Ok(old) = earlier.parent(name)
            && old.layout != *layout
        {
            let cause =
                format!("the parent `{name}` cannot move from {}: use a new name", old.layout);
            return Err(Place::Parent(position).error(cause));
        }
    }
    Ok(())
}

/// Without such a field, `migrate` could not take back what a record has added to a parent.
pub(super) fn check_keeps_added_fields(old: &Layout, new: &Layout) -> Result<(), DefinitionError> {
    for parent @ Parent { name, .. } in &old.parents {
        let mut terms = parent.additions.iter().flat_map(|addition| &addition.terms);
        if let Some(term) = terms.find(|term| new.numbered(term.element.field).is_none()) {
            return Err(Place::Member("dropped").error(format!(
                "`{}` is added to the parent `{name}`: take it out of `adds` in one version, run \
                 `tallybit migrate`, and drop it in the next",
                old.field_of(term.element).name
            )));
        }
    }
    Ok(())
}

fn match_fields(
    previous: &PreviousVersion,
    next: &Definition,
) -> Result<Vec<Option<usize>>, DefinitionError> {
    let mut ancestors = Vec::new();
    let mut continued = HashSet::new();
    for (position, field) in next.fields.iter().enumerate() {
        let ancestor = if next.mask {
            flag_ancestor(previous, position, field)
        } else {
            field_ancestor(previous, field, &next.dropped)
        };
        let ancestor = ancestor.map_err(|cause| field.error(position, cause))?;
        if let Some(ancestor) = ancestor {
            if continued.contains(&ancestor) {
                let name = &previous.field(ancestor).name;
                return Err(field.error(position, format!("another field also continues `{name}`")));
            }
            continued.insert(ancestor);
        }
        ancestors.push(ancestor);
    }

    for (position, old) in previous.definition.fields.iter().enumerate() {
        if !continued.contains(&position) && !old.is_sum() && !next.dropped.contains(&old.name) {
            return Err(missing(&old.name, next));
        }
    }
    Ok(ancestors)
}

fn missing(name: &str, next: &Definition) -> DefinitionError {
    if next.mask {
        let advice = "keep it in `flags` and name it in `retired`";
        Place::Member("flags").error(format!("`{name}` is missing: {advice}"))
    } else {
        let advice = "keep it, rename it with `renamed_from`, or name it in `dropped`";
        Place::Member("fields").error(format!("`{name}` is missing: {advice}"))
    }
}

/// A flag continues the flag at its own position.
fn flag_ancestor(
    previous: &PreviousVersion,
    position: usize,
    flag: &FieldDefinition,
) -> Result<Option<usize>, String> {
    let Some(old) = previous.definition.fields.get(position) else { return Ok(None) };
    if old.name != flag.name {
        let name = &old.name;
        return Err(format!(
            "bit {position} is `{name}`: flags keep their order, and new ones go last"
        ));
    }
    if old.retired && !flag.retired {
        return Err("it must stay retired, or its old grants would come back".into());
    }
    Ok(Some(position))
}

/// A field continues the field that it is renamed from, or else the one with its own name.
fn field_ancestor(
    previous: &PreviousVersion,
    field: &FieldDefinition,
    dropped: &[String],
) -> Result<Option<usize>, String> {
    let namesake = previous.find(&field.name);
    let ancestor = match &field.renamed_from {
        Some(from) => Some(previous.find(from).ok_or(format!("there is no `{from}` to rename"))?),
        None => namesake.filter(|&position| previous.field(position).name == field.name),
    };
    if let Some(position) = namesake
        && namesake != ancestor
    {
        let name = &previous.field(position).name;
        return Err(format!("requests that use this name still mean the field `{name}`"));
    }
    let Some(position) = ancestor else { return Ok(None) };
    let name = &previous.field(position).name;
    if dropped.contains(name) {
        return Err(format!("`{name}` is both renamed and dropped"));
    }
    check_holds_old_values(previous, position, field)?;
    Ok(Some(position))
}

fn check_holds_old_values(
    previous: &PreviousVersion,
    position: usize,
    new: &FieldDefinition,
) -> Result<(), String> {
    let old = previous.field(position);
    if new.is_sum() != old.is_sum() {
        return Err("a field cannot change between a sum and a stored value: use a new name".into());
    }
    if new.min > old.min || new.max < old.max {
        return Err(format!(
            "{} to {} does not hold the old range, {} to {}",
            new.min, new.max, old.min, old.max
        ));
    }
    // Beside a total, a slice holds a day's net change, and its range follows the field's type.
    let has_net_slices = previous.has_slices[position] && previous.definition.total;
    if has_net_slices && new.kind.bits() < old.kind.bits() {
        return Err(format!("{} would narrow the day slices of {}", new.kind, old.kind));
    }
    if new.len.is_some() != old.len.is_some() {
        return Err("a field cannot change between a single value and an array".into());
    }
    if new.count() < old.count() {
        return Err(format!("the array cannot shrink from {} to {}", old.count(), new.count()));
    }
    Ok(())
}
