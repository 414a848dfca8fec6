//! What a top list may ask for.

use jiff::Timestamp;

use crate::domain::bounds::{TOP_DAYS_MAX, TOP_RECORDS_MAX};
use crate::domain::calendar::Day;
use crate::domain::cells::Field;
use crate::domain::rankings::Top;
use crate::service::error::{Result, ServiceError};
use crate::service::layouts::PermittedLayout;
use crate::service::validate::{check_has_history, days_through, within};
use crate::store::rankings::TopQuery;

const DEFAULT_LIMIT: i64 = 20;

/// Without days it ranks the totals. `to` defaults to today, and `from` to `to`.
pub struct TopRequest {
    pub field: String,
    pub limit: Option<i64>,
    pub from: Option<Day>,
    pub to: Option<Day>,
}

pub struct TopList {
    /// The field's present name.
    pub field: String,
    pub top: Top,
}

impl TopRequest {
    /// Returns the field's present name too.
    pub(super) fn resolve(
        &self,
        layout: &PermittedLayout,
        now: Timestamp,
    ) -> Result<(String, TopQuery)> {
        let (field, element) = layout.field_and_element(&self.field)?;
        if !field.ranked {
            return Err(ServiceError::Invalid(format!(
                "`{}` is not ranked: give it `ranked = true` in a new version of {}, and run \
                 `tallybit migrate`",
                field.name,
                layout.latest().name()
            )));
        }
        let limit =
            within("limit", self.limit.unwrap_or(DEFAULT_LIMIT), 1..=TOP_RECORDS_MAX as i64)?;
        let days = self.days(layout, field, now)?;
        Ok((field.label(element.index).into_owned(), TopQuery { element, days, limit }))
    }

    /// A layout without totals ranks today, which is what a read of one record gives.
    fn days(
        &self,
        layout: &PermittedLayout,
        field: &Field,
        now: Timestamp,
    ) -> Result<Vec<Option<Day>>> {
        if self.from.is_none() && self.to.is_none() && layout.latest().definition.total {
            return Ok(vec![None]);
        }
        let Some(zone) = layout.lineage().zone() else {
            let name = layout.latest().name();
            let cause = format!("{name} has no `daily`, so it takes neither `from` nor `to`");
            return Err(ServiceError::Invalid(cause));
        };
        check_has_history(field)?;
        let to = self.to.unwrap_or(zone.day_of(now));
        let days = days_through(self.from.unwrap_or(to), to, TOP_DAYS_MAX)?;
        Ok(days.into_iter().map(Some).collect())
    }
}
