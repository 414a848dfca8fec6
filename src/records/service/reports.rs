//! Reads across records: top lists, histories, listings and the records that hit a cap.
//!
//! Only a few run at once, each with one short step at a time on its way to Redis. However many are
//! asked for, they therefore take a bounded share of Redis and of the serving thread.

use std::sync::Arc;

use jiff::Timestamp;

use super::history::{BatchHistory, HistoryRequest};
use super::reads::check_has_history;
use super::{RecordService, reply_size};
use crate::bounds::{BATCH_ITEMS_MAX, REPLY_VALUES_MAX, TOP_DAYS_MAX, TOP_RECORDS_MAX};
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::http::{Budgeted, Caller, Code, Page, Problem, Result, Seal, days_through, within};
use crate::id::Id;
use crate::layouts::cells::{Element, Field, Part};
use crate::layouts::codec::Values;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::parents::ParentId;
use crate::layouts::permitted::{PermittedLayout, permitted_layouts};
use crate::records::journal::Need;
use crate::records::rankings::shortlist::Top;
use crate::records::rankings::top::{NotKept, TopQuery};
use crate::records::store::capped::CapEvent;
use crate::records::store::maintenance::Finding;
use crate::redis::{Result as StoreResult, StoreError};

const DEFAULT_PAGE_ITEMS: i64 = 100;
const DEFAULT_TOP_RECORDS: i64 = 20;

impl RecordService {
    pub async fn top(&self, layout: &PermittedLayout, request: TopRequest) -> Result<TopList> {
        let (field, query) = request.resolve(layout, self.store.context.clock.now())?;
        let pace = self.timeouts.query_pace();
        let name = layout.latest().name();
        // Without a state the values are still true, and the list says that it may lack a record.
        let state = self.journal.catch_up(name, Need::Rankings, pace.next_deadline()).await;
        let searching = self.journal.rankings.top(layout.lineage(), &query, pace);
        let mut top = self.in_turn(searching, pace).await?.map_err(|NotKept(day)| {
            Code::OutsideRetention.because(format!("{name} does not keep {day}"))
        })?;
        top.complete &= match state {
            Ok(state) if state.is_rebuilt => {
                self.journal.confirm(name, &state, pace.next_deadline()).await.unwrap_or(false)
            }
            _ => false,
        };
        Ok(TopList { field, top })
    }

    pub async fn batch_history(
        &self,
        layout: &PermittedLayout,
        request: HistoryRequest,
    ) -> Result<Budgeted<BatchHistory>> {
        let mut history = BatchHistory::plan(layout, request, self.store.context.clock.now())?;
        let pace = self.timeouts.query_pace();
        let room =
            self.report_replies.reserve(history.reply_bytes()?, self.timeouts.deadline()).await?;
        self.in_turn(history.read(self.store.grid(layout.lineage(), pace)), pace).await?;
        Ok(room.holding(history))
    }

    /// A layout without totals lists today's slices, which are what a read of one record gives.
    pub async fn list(
        &self,
        layout: &PermittedLayout,
        request: PageRequest,
    ) -> Result<Budgeted<Page<Listed>>> {
        let lineage = layout.lineage();
        let latest = layout.latest();
        let seal =
            Seal::new(&self.store.context.namespace, &format!("records of {}", latest.name()));
        let start = seal.read_cursor(request.cursor.as_deref())?;
        let limit = request.limit()?.min(REPLY_VALUES_MAX / latest.value_count());
        let pace = self.timeouts.query_pace();
        let bytes = reply_size::of_records(latest, limit, "records")?;
        let room = self.report_replies.reserve(bytes, self.timeouts.deadline()).await?;

        let zone = lineage.zone().filter(|_| latest.main_part() == Part::Slice);
        let day = zone.map(|zone| zone.day_of(self.store.context.clock.now()));
        let lister = self.store.lister(lineage, day, pace);
        let page = self.in_turn(lister.page(start, limit), pace).await?;
        let items = page.findings.into_iter().map(Listed::from).collect();
        Ok(room.holding(Page { items, cursor: page.next.map(|next| seal.write(&next)) }))
    }

    /// The actors who are counted in one value of a record.
    pub async fn actors(
        &self,
        layout: &PermittedLayout,
        record: &RecordId,
        element: Element,
        request: PageRequest,
    ) -> Result<Page<Id>> {
        layout.check_counts_actors(element)?;
        let name = layout.latest().name();
        let seal = Seal::new(
            &self.store.context.namespace,
            &format!("actors of {name} {} {}", u32::from(element), record.id),
        );
        let start = seal.read_cursor(request.cursor.as_deref())?.unwrap_or_default();
        let limit = request.limit()?;

        let pace = self.timeouts.query_pace();
        let actors = &self.store.actors;
        let reading = actors.members(layout.lineage(), record, element, start, limit, pace);
        let page = self.in_turn(reading, pace).await?;
        Ok(Page { items: page.actors, cursor: page.next.map(|next| seal.write(&next)) })
    }

    /// The latest records to hit a cap, newest first.
    pub async fn capped(
        &self,
        caller: &Caller,
        layout: Option<&str>,
        field: Option<&str>,
    ) -> Result<Vec<CapEvent>> {
        let mut layouts = permitted_layouts(&self.store.registry, caller)?;
        if let Some(name) = layout {
            caller.authorize_layout(name)?;
            layouts.retain(|layout| layout.name() == name);
            if layouts.is_empty() {
                return Err(Problem::invalid(format!("there is no layout {name:?}")));
            }
        }

        let mut fields = Vec::new();
        for layout in layouts.iter().map(Arc::as_ref).filter(|layout| !layout.definition.mask) {
            match field {
                Some(name) => fields.extend(layout.named(name).map(|field| (layout, field))),
                None => fields.extend(layout.fields.iter().map(|field| (layout, field))),
            }
        }
        if let Some(name) = field
            && fields.is_empty()
        {
            return Err(Code::UnknownField.because(format!("there is no field {name:?}")));
        }

        let mut capped = self.store.capped.latest(&fields, self.timeouts.deadline()).await?;
        capped.truncate(BATCH_ITEMS_MAX);
        Ok(capped)
    }

    async fn in_turn<T>(
        &self,
        work: impl Future<Output = StoreResult<T>>,
        pace: Pace,
    ) -> Result<T> {
        let Some(_turn) = self.reports.admit(pace.next_deadline()).await else {
            let cause = "too many reads across records are in progress";
            return Err(Code::Overloaded.because(cause));
        };
        Ok(work.await?)
    }
}

pub struct PageRequest {
    /// From the page before.
    pub cursor: Option<String>,
    pub limit: Option<i64>,
}

pub enum Listed {
    Record {
        id: Id,
        values: Values,
    },
    /// It has no id if the damage is to a key that records share.
    Damaged {
        id: Option<Id>,
        error: Problem,
    },
}

impl PageRequest {
    pub(super) fn limit(&self) -> Result<usize> {
        within("limit", self.limit.unwrap_or(DEFAULT_PAGE_ITEMS), 1..=BATCH_ITEMS_MAX as i64)
    }
}

impl From<Finding> for Listed {
    fn from(finding: Finding) -> Self {
        match finding {
            Finding::Values { record, values, .. } => Self::Record { id: record.id, values },
            Finding::Unreadable { record, cause, .. } => Self::Damaged {
                id: record.map(|record| record.id),
                error: StoreError::Unreadable(cause).into(),
            },
        }
    }
}

/// Without days it ranks the totals. `to` defaults to today, and `from` to `to`.
pub struct TopRequest {
    pub field: String,
    pub limit: Option<i64>,
    pub from: Option<Day>,
    pub to: Option<Day>,
    /// A parent's name, a colon and its id.
    pub parent: Option<String>,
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
            return Err(Problem::invalid(format!(
                "`{}` is not ranked: give it `ranked = true` in a new version of {}, and run \
                 `tallybit migrate`",
                field.name,
                layout.latest().name()
            )));
        }
        let limit =
            within("limit", self.limit.unwrap_or(DEFAULT_TOP_RECORDS), 1..=TOP_RECORDS_MAX as i64)?;
        let days = self.days(layout, field, now)?;
        let within = self.parent.as_deref().map(|text| ranked_parent(layout.latest(), text));
        let within = within.transpose().map_err(Problem::invalid)?.map(Arc::new);
        Ok((field.label(element.index).into_owned(), TopQuery { within, element, days, limit }))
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
            return Err(Problem::invalid(cause));
        };
        check_has_history(field)?;
        let to = self.to.unwrap_or(zone.day_of(now));
        let days = days_through(self.from.unwrap_or(to), to, TOP_DAYS_MAX)?;
        Ok(days.into_iter().map(Some).collect())
    }
}

fn ranked_parent(layout: &Layout, text: &str) -> Result<ParentId, String> {
    let (name, id) = text
        .split_once(':')
        .ok_or("`parent` is a name, a colon and an id, as in `community:rust`")?;
    let name = layout.parent(name)?.name.clone();
    if !layout.ranks_within(&name) {
        return Err(format!(
            "the parent `{name}` is not ranked: give it `ranked = true` in a new version of {}, and \
             run `tallybit migrate`",
            layout.name()
        ));
    }
    Ok(ParentId { name, id: Id::new(id).map_err(|cause| format!("in `parent`: {cause}"))? })
}
