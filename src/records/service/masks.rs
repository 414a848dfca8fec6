//! Changing and checking flags. The updates that are made here are applied like any record's.

use std::collections::HashSet;

use num_bigint::BigUint;

use super::RecordService;
use crate::http::{Code, Problem, Result};
use crate::layouts::cells::Element;
use crate::layouts::codec::Values;
use crate::layouts::layout::RecordId;
use crate::layouts::permitted::PermittedLayout;
use crate::records::update::{Action, Change, Update};

const GRANT: Action = Action::Set(1);
const REVOKE: Action = Action::Set(0);

/// At least one of the two lists must be given.
pub struct FlagQuery<'a> {
    /// Flags that must all be held.
    pub all: Option<Vec<&'a str>>,
    /// Flags of which one must be held.
    pub any: Option<Vec<&'a str>>,
}

pub struct FlagCheck<'a> {
    pub allowed: bool,
    /// The named flags that are not held.
    pub missing: Vec<&'a str>,
}

struct NamedFlag<'a> {
    name: &'a str,
    element: Element,
}

impl RecordService {
    pub async fn check_flags<'a>(
        &self,
        layout: &PermittedLayout,
        record: &RecordId,
        query: FlagQuery<'a>,
    ) -> Result<FlagCheck<'a>> {
        if query.all.is_none() && query.any.is_none() {
            return Err(Problem::invalid("name the flags to check, in `all` or `any`"));
        }
        let all = resolve_list(layout, "all", query.all)?;
        let any = resolve_list(layout, "any", query.any)?;
        let values = self.read(layout, record).await?.values;

        let is_held = |flag: &NamedFlag| holds(&values, flag.element);
        let allowed = all.iter().all(is_held) && (any.is_empty() || any.iter().any(is_held));
        let mut missing = Vec::new();
        let mut named = HashSet::new();
        for flag in all.iter().chain(&any) {
            if !is_held(flag) && named.insert(flag.name) {
                missing.push(flag.name);
            }
        }
        Ok(FlagCheck { allowed, missing })
    }
}

/// An empty list is refused, since "all of none" would allow everyone.
fn resolve_list<'a>(
    layout: &PermittedLayout,
    list_name: &str,
    names: Option<Vec<&'a str>>,
) -> Result<Vec<NamedFlag<'a>>> {
    let Some(names) = names else { return Ok(Vec::new()) };
    let empty = || Problem::invalid(format!("`{list_name}` has an empty name"));
    if names.is_empty() {
        return Err(empty());
    }
    let mut flags = Vec::with_capacity(names.len());
    for name in names {
        if name.is_empty() {
            return Err(empty());
        }
        flags.push(NamedFlag { name, element: layout.element(name)? });
    }
    Ok(flags)
}

/// A flag that was retired during the request is not held, whatever its bit says.
fn holds(values: &Values, flag: Element) -> bool {
    let in_use = values.layout.numbered(flag.field).is_some_and(|field| !field.retired);
    in_use && values.get(flag) == Some(1)
}

/// The sum of 2^n over the flags that are held.
pub fn to_number(values: &Values) -> BigUint {
    let mut mask = BigUint::ZERO;
    for (bit, _) in values.flags() {
        mask.set_bit(bit as u64, true);
    }
    mask
}

pub fn grant(flag: Element) -> Update {
    Update::single(flag, GRANT)
}

pub fn revoke(flag: Element) -> Update {
    Update::single(flag, REVOKE)
}

/// Grants some flags and revokes others. At least one of the two lists must be given.
pub fn patch(
    layout: &PermittedLayout,
    granted: Option<&[String]>,
    revoked: Option<&[String]>,
) -> Result<Update> {
    if granted.is_none() && revoked.is_none() {
        return Err(Problem::invalid("there is nothing to change: give `grant` or `revoke`"));
    }
    let mut changes = named_changes(layout, granted.unwrap_or_default(), GRANT)?;
    changes.extend(named_changes(layout, revoked.unwrap_or_default(), REVOKE)?);
    without_repeats(layout, Update { changes, ..Update::default() })
}

/// Makes the named flags the only ones that are held.
pub fn replace_with_flags(layout: &PermittedLayout, names: &[String]) -> Result<Update> {
    let changes = named_changes(layout, names, GRANT)?;
    without_repeats(layout, Update { changes, replace: true, ..Update::default() })
}

/// Makes the flags whose bits are set in `mask` the only ones that are held.
pub fn replace_with_number(layout: &PermittedLayout, mask: &BigUint) -> Result<Update> {
    let mut changes = Vec::new();
    for bit in (0..mask.bits()).filter(|&bit| mask.bit(bit)) {
        let field = layout.latest().fields.get(bit as usize);
        let Some(flag) = field.filter(|flag| !flag.retired) else {
            let cause = format!("bit {bit} of `mask` is no flag in use");
            return Err(Code::UnknownFlag.because(cause));
        };
        changes.push(Change { element: Element { field: flag.number, index: 0 }, action: GRANT });
    }
    without_repeats(layout, Update { changes, replace: true, ..Update::default() })
}

fn named_changes(
    layout: &PermittedLayout,
    names: &[String],
    action: Action,
) -> Result<Vec<Change>> {
    names.iter().map(|name| Ok(Change { element: layout.element(name)?, action })).collect()
}

/// Naming a flag twice is harmless, unless it is both granted and revoked.
fn without_repeats(layout: &PermittedLayout, mut update: Update) -> Result<Update> {
    update.changes.sort_unstable();
    update.changes.dedup();
    if let Some(repeated) = update.normalize()
        && let Some(flag) = layout.latest().numbered(repeated.field)
    {
        return Err(Problem::invalid(format!("`{}` is both granted and revoked", flag.name)));
    }
    Ok(update)
}
