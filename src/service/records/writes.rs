//! The items of a batch of writes, and their results.

use super::updates::Patch;
use crate::domain::bounds::BATCH_VALUES_MAX;
use crate::domain::id::Id;
use crate::domain::layout::Layout;
use crate::domain::receipt::Receipt;
use crate::domain::update::{Action, Change, Update};
use crate::service::error::{Result, ServiceError};

pub struct BatchWrite {
    pub id: Id,
    pub patch: Patch,
    /// Takes the place of any key that covers the whole batch.
    pub idempotency_key: Option<String>,
}

/// What became of a valid item.
pub struct BatchReceipt {
    pub id: Id,
    pub receipt: Result<Receipt>,
}

/// Returns how many values the batch changes and expects, unless they are too many.
pub(super) fn count_values(items: &[Result<BatchWrite>]) -> Result<usize> {
    let count = items.iter().flatten().map(|item| item.patch.value_count()).sum();
    if count > BATCH_VALUES_MAX {
        return Err(ServiceError::Invalid(format!(
            "a batch changes and expects at most {BATCH_VALUES_MAX} values, not {count}"
        )));
    }
    Ok(count)
}

/// What an update of a mask does, such as `grant read, revoke write`.
pub(super) fn describe_flags(layout: &Layout, update: &Update) -> String {
    let mut steps = Vec::new();
    if update.replace {
        steps.push("revoke all".to_owned());
    }
    for Change { element, action } in &update.changes {
        let verb = if *action == Action::Set(0) { "revoke" } else { "grant" };
        steps.extend(layout.numbered(element.field).map(|flag| format!("{verb} {}", flag.name)));
    }
    steps.join(", ")
}
