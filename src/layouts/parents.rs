//! A layout's parents: records of other layouts, to which each record adds some of its values.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::cells::{Element, Part};
use super::compatibility;
use super::definition::{DefinitionError, Place};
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

impl Layout {
    /// Whether its records can have links, as they can once any version has had a parent.
    pub fn has_links(&self) -> bool {
        self.has_links
    }

    /// Whether a record's parents have to hear of a change to this element.
    pub fn is_shared(&self, element: Element) -> bool {
        self.shared_fields.contains(&element.field)
    }

    /// Finds a parent by its name, or says why it cannot.
    pub fn parent(&self, name: &str) -> Result<&Parent, String> {
        let found = self.parents.iter().find(|parent| parent.name == name);
        found.ok_or_else(|| format!("{} has no parent {name:?}", self.name()))
    }

    pub fn has_parent_in(&self, layout: &str) -> bool {
        self.parents.iter().any(|parent| parent.layout == layout)
    }

    /// Whether there are top lists within each parent of this name.
    pub fn ranks_within(&self, parent: &str) -> bool {
        self.definition.parents.get(parent).is_some_and(|parent| parent.ranked)
    }

    pub fn ranks_within_any(&self) -> bool {
        self.definition.parents.values().any(|parent| parent.ranked)
    }

    pub(super) fn work_out_parents(
        &mut self,
        previous: Option<&Self>,
    ) -> Result<(), DefinitionError> {
        self.parents = resolve(self)?;
        if let Some(previous) = previous {
            compatibility::check_keeps_added_fields(previous, self)?;
            self.shared_fields = previous.shared_fields.clone();
            if previous.parents == self.parents {
                self.parents_since = previous.parents_since;
            }
        }
        let additions = self.parents.iter().flat_map(|parent| &parent.additions);
        let added = additions.flat_map(|addition| addition.terms.clone());
        let ranked = self.ranked_elements(Part::Total).filter(|_| self.has_links);
        let ranked = ranked.flat_map(|element| self.field_of(element).stored_terms(element));
        let shared: Vec<_> = added.chain(ranked).map(|term| term.element.field).collect();
        self.shared_fields.extend(shared);
        Ok(())
    }
}

/// The parents of `child`, in order of name. It checks all that can be told without their layouts.
fn resolve(child: &Layout) -> Result<Vec<Parent>, DefinitionError> {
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

/// This holds for a child and for a parent.
pub(super) fn check_can_be_kin(layout: &Layout) -> Result<(), String> {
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

pub(super) fn error(position: usize, name: &str, cause: &str) -> DefinitionError {
    Place::Parent(position).error(format!("the parent `{name}`: {cause}"))
}
