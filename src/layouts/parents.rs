//! A layout's parents: records of other layouts, to which each record adds some of its values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cells::Field;
use super::definition::{DefinitionError, Place};
use super::field::Overflow;
use super::layout::Layout;
use super::sums::Term;
use crate::bounds::PARENTS_MAX;
use crate::id::{Id, check_name};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ParentDefinition {
    pub layout: String,
    /// For each of the parent's values, the value of this layout that is added to it.
    #[serde(default)]
    pub adds: BTreeMap<String, String>,
    /// Whether there are top lists within each parent.
    #[serde(default)]
    pub ranked: bool,
}

/// One of a layout's parents, with the values that it gets worked out.
#[derive(Debug, PartialEq)]
pub struct Parent {
    pub name: String,
    pub layout: String,
    pub additions: Vec<Addition>,
}

#[derive(Debug, PartialEq)]
pub struct Addition {
    /// The name of the parent's value.
    pub to: String,
    pub terms: Vec<Term>,
}

/// One record's parent, such as the community `rust`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ParentId {
    pub name: String,
    pub id: Id,
}

/// The parents of `child`, in order of name. It checks all that can be told without their layouts.
pub(super) fn resolve(child: &Layout) -> Result<Vec<Parent>, DefinitionError> {
    let parents = child.definition.parents.iter().enumerate();
    let resolved = parents.map(|(position, (name, definition))| {
        let parent = match position {
            ..PARENTS_MAX => resolve_one(child, name, definition),
            _ => Err(format!("a layout has at most {PARENTS_MAX} parents")),
        };
        parent.map_err(|cause| error(position, name, &cause))
    });
    resolved.collect()
}

fn resolve_one(
    child: &Layout,
    name: &str,
    definition: &ParentDefinition,
) -> Result<Parent, String> {
    check_name(name)?;
    check_can_be_kin(child)?;
    if definition.ranked && !child.has_ranked_fields() {
        return Err("`ranked` needs a field of this layout with `ranked = true`".into());
    }
    let mut additions = Vec::new();
    for (to, from) in &definition.adds {
        let element = child.element(from)?;
        let field = child.field_of(element);
        if field.is_sum() && child.definition.daily.is_some() && !field.has_history {
            return Err(format!(
                "the sum `{from}` has no days, so the parent's would lack a part of it"
            ));
        }
        additions.push(Addition { to: to.clone(), terms: field.stored_terms(element) });
    }
    Ok(Parent { name: name.to_owned(), layout: definition.layout.clone(), additions })
}

/// Refuses a parent that could not hold the sum of its children. `find` gives a layout's latest version.
pub fn check<'a>(
    child: &Layout,
    find: impl Fn(&str) -> Option<&'a Layout>,
) -> Result<(), DefinitionError> {
    for (position, (name, definition)) in child.definition.parents.iter().enumerate() {
        let parent = find(&definition.layout)
            .ok_or_else(|| format!("there is no layout {:?}", definition.layout));
        let checked = parent.and_then(|parent| check_pair(child, definition, parent));
        checked.map_err(|cause| error(position, name, &cause))?;
    }
    Ok(())
}

/// Refuses a parent that `child` does not have, and an id that the parent's layout does not take.
pub fn check_id<'a>(
    child: &Layout,
    name: &str,
    id: Option<&Id>,
    find: impl Fn(&str) -> Option<&'a Layout>,
) -> Result<(), String> {
    let layout = find(&child.parent(name)?.layout);
    match layout.zip(id).map(|(layout, id)| layout.record_id(id.clone())) {
        Some(Err(cause)) => Err(format!("the parent `{name}`: {cause}")),
        _ => Ok(()),
    }
}

fn check_pair(
    child: &Layout,
    definition: &ParentDefinition,
    parent: &Layout,
) -> Result<(), String> {
    let name = parent.name();
    check_can_be_kin(parent)?;
    if !parent.definition.parents.is_empty() {
        return Err(format!("{name} has parents itself, and a parent cannot"));
    }
    if let (Some(ours), Some(theirs)) = (&child.definition.daily, &parent.definition.daily)
        && ours.zone.name() != theirs.zone.name()
    {
        let (ours, theirs) = (ours.zone.name(), theirs.zone.name());
        return Err(format!(
            "the `zone` of {name} is {theirs} and not {ours}, so its days are other hours"
        ));
    }
    for (to, from) in &definition.adds {
        let target = parent.field_of(parent.element(to)?);
        let source = child.field_of(child.element(from)?);
        check_target(target, source).map_err(|cause| format!("`{to}` of {name} {cause}"))?;
    }
    Ok(())
}

fn check_target(target: &Field, source: &Field) -> Result<(), String> {
    let from = &source.name;
    if target.is_sum() {
        Err("is a sum, which cannot be added to".into())
    } else if target.overflow != Overflow::Sat {
        Err(r#"needs `overflow = "sat"`, since a parent never refuses its child's write"#.into())
    } else if source.min < 0 && target.min == 0 {
        Err(format!("cannot be negative, and `{from}` can: give it a signed type"))
    } else if source.max > 0 && target.max == 0 {
        Err(format!("cannot be positive, and `{from}` can"))
    } else {
        Ok(())
    }
}

/// This holds for a child and for a parent.
fn check_can_be_kin(layout: &Layout) -> Result<(), String> {
    let (name, definition) = (layout.name(), &layout.definition);
    if definition.mask {
        Err(format!("{name} is a mask, which has no values to add up"))
    } else if definition.ttl_seconds.is_some() {
        Err(format!(
            "{name} has `ttl_seconds`, and a record that expires would leave the sum wrong"
        ))
    } else if !definition.total {
        Err(format!("{name} has `total = false`, and both sides need a total"))
    } else {
        Ok(())
    }
}

fn error(position: usize, name: &str, cause: &str) -> DefinitionError {
    Place::Parent(position).error(format!("the parent `{name}`: {cause}"))
}
