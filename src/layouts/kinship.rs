//! Checks a layout against those of its parents, in the files and again in the registry.

use std::collections::BTreeMap;

use super::cells::Field;
use super::compatibility;
use super::definition::DefinitionError;
use super::field::Overflow;
use super::layout::Layout;
use super::lineage::Lineage;
use super::parents::{ParentDefinition, check_can_be_kin, error};
use super::registry::catalog::Catalog;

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

/// Refuses versions after which a stored link could no longer be followed, or taken back. `planned`
/// has every layout by name, as it would be.
pub fn check_links(planned: &BTreeMap<&str, &Lineage>, registered: &Catalog) -> Result<(), String> {
    let find = |name: &str| planned.get(name).map(|lineage| lineage.latest().as_ref());
    for (name, child) in planned {
        check(child.latest(), find).map_err(|error| format!("{name}: {error}"))?;
        for version in registered.get(name).into_iter().flat_map(|child| child.linked_versions()) {
            let checked = compatibility::check_keeps_added_fields(version, child.latest())
                .and_then(|()| check(version, find))
                .and_then(|()| check_keeps_targets(version, find, registered));
            checked.map_err(|error| {
                format!(
                    "{name}: {error}. Records may still add to their parents as version {} says: set \
                     the later files aside until `tallybit migrate` has finished one that adds no such thing",
                    version.definition.version
                )
            })?;
        }
    }
    Ok(())
}

/// A parent's field that is dropped and added again would start from 0, without its children's sum.
fn check_keeps_targets<'a>(
    child: &Layout,
    find: impl Fn(&str) -> Option<&'a Layout>,
    registered: &Catalog,
) -> Result<(), DefinitionError> {
    for (position, parent) in child.parents.iter().enumerate() {
        for to in parent.additions.iter().map(|addition| &addition.to) {
            let resolve = |layout: Option<&Layout>| layout?.element(to).ok();
            let old = resolve(registered.latest(&parent.layout));
            if old.is_some() && old != resolve(find(&parent.layout)) {
                let cause = format!("`{to}` of {} cannot be dropped", parent.layout);
                return Err(error(position, &parent.name, &cause));
            }
        }
    }
    Ok(())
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
