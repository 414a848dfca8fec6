//! Walks, reads and removes a layout's keys, for the commands that work on all of them.

use std::sync::Arc;

use futures_util::stream::{self, Stream, StreamExt, TryStreamExt};
use tokio::time::Instant;

use super::fence::MOVED;
use super::hash_page::{FIELDS_PER_PAGE, HashPage, HashPosition};
use super::keys::{Annex, LayoutKeys};
use super::placement;
use super::placement::interface::{Address, KeyKind};
use super::reader::{Fetched, Reader};
use super::upgrader::ValuesKey;
use crate::calendar::Day;
use crate::deadline::Pace;
use crate::id::Id;
use crate::layouts::cells::Part;
use crate::layouts::codec::Values;
use crate::layouts::layout::{Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::layouts::registry::Registry;
use crate::redis::{Access, Context, Result, Scan, Unreadable, isolate_damage, parse};

/// Redis serves nobody else meanwhile, and one can have 512 records.
const ANNEXES_PER_STEP: usize = 32;

pub type AnnexFields = Vec<(RecordId, Vec<u8>)>;

/// A key that a scan found.
pub struct FoundKey {
    pub name: String,
    /// `None` if tallybit would not have named a key so.
    pub kind: Option<KeyKind>,
}

/// Something that was read from a scanned key.
pub enum Finding {
    Values {
        record: RecordId,
        day: Option<Day>,
        values: Values,
    },
    /// `what` names the records or the key, for a message.
    Unreadable {
        what: String,
        /// `None` if the damage is to a key that records share.
        record: Option<RecordId>,
        cause: Unreadable,
    },
}

pub struct Maintenance {
    context: Context,
    registry: Arc<Registry>,
    reader: Reader,
}

/// A scan that ends in an error if the layout has moved meanwhile, since it has then missed records.
pub struct LayoutScan {
    pub(super) unchecked: Scan,
    registry: Arc<Registry>,
    name: String,
    placed_since: u32,
}

impl LayoutScan {
    /// The next keys, which may be none, or `None` at the end.
    pub async fn next(&mut self, deadline: Instant) -> Result<Option<Vec<Vec<u8>>>> {
        let keys = self.unchecked.next(deadline).await?;
        if keys.is_none() {
            check_in_place(&self.registry, &self.name, self.placed_since, deadline).await?;
        }
        Ok(keys)
    }

    /// As [`Scan::into_pages`].
    pub fn into_pages(self, pace: Pace) -> impl Stream<Item = Result<Vec<Vec<u8>>>> + Unpin {
        let Self { unchecked, registry, name, placed_since } = self;
        let end = async move {
            check_in_place(&registry, &name, placed_since, pace.next_deadline()).await?;
            Ok(Vec::new())
        };
        unchecked.into_pages(pace).err_into().chain(stream::once(Box::pin(end)))
    }
}

async fn check_in_place(
    registry: &Registry,
    layout: &str,
    placed_since: u32,
    deadline: Instant,
) -> Result<()> {
    match registry.refresh(deadline).await?.latest(layout) {
        Some(latest) if latest.placed_since != placed_since => Err(MOVED),
        _ => Ok(()),
    }
}

impl Maintenance {
    pub(super) fn new(context: &Context, registry: &Arc<Registry>) -> Self {
        Self {
            context: context.clone(),
            registry: Arc::clone(registry),
            reader: Reader::new(context, registry),
        }
    }

    /// Takes a name, so that it also finds the keys of a layout that is no longer registered.
    pub async fn scan_by_name(&self, layout: &str, deadline: Instant) -> Result<Scan> {
        let pattern = LayoutKeys::new(&self.context.namespace, layout).pattern();
        Ok(Scan::start(&self.context.redis, pattern, deadline).await?)
    }

    pub async fn scan(&self, layout: &Layout, deadline: Instant) -> Result<LayoutScan> {
        Ok(self.checked(layout, self.scan_by_name(layout.name(), deadline).await?))
    }

    /// Finds those of the layout's keys that match a pattern.
    pub async fn scan_for(
        &self,
        layout: &Layout,
        pattern: impl FnOnce(LayoutKeys) -> String,
        pace: Pace,
    ) -> Result<LayoutScan> {
        let pattern = pattern(LayoutKeys::new(&self.context.namespace, layout.name()));
        Ok(self.checked(
            layout,
            Scan::start(&self.context.redis, pattern, pace.next_deadline()).await?,
        ))
    }

    fn checked(&self, layout: &Layout, unchecked: Scan) -> LayoutScan {
        let (registry, name) = (Arc::clone(&self.registry), layout.name().to_owned());
        LayoutScan { unchecked, registry, name, placed_since: layout.placed_since }
    }

    /// Whether any of the layout's records has a parent.
    pub async fn has_links(&self, layout: &str, pace: Pace) -> Result<bool> {
        let pattern = LayoutKeys::new(&self.context.namespace, layout).annex_pattern(Annex::Links);
        let mut scan = Scan::start(&self.context.redis, pattern, pace.next_deadline()).await?;
        while let Some(keys) = scan.next(pace.next_deadline()).await? {
            if !keys.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The records that each scanned annex has a field for, with its value. A damaged key fails alone.
    pub async fn read_annexes(
        &self,
        layout: &Layout,
        keys: &[String],
        pace: Pace,
    ) -> Result<Vec<Result<AnnexFields, Unreadable>>> {
        let redis = &self.context.redis;
        let mut contents: Vec<_> = keys.iter().map(|_| Ok(Vec::new())).collect();
        let mut unread: Vec<_> =
            (0..keys.len()).map(|key| (key, HashPosition::default())).collect();
        while !unread.is_empty() {
            let step = unread.split_off(unread.len().saturating_sub(ANNEXES_PER_STEP));
            let calls = step.iter().map(|(key, at)| at.ask(redis, &keys[*key], FIELDS_PER_PAGE));
            let replies = redis.run(Access::Read, calls.collect(), pace.next_deadline()).await;
            for ((key, _), reply) in step.into_iter().zip(replies) {
                let read: Result<_> = reply.map_err(Into::into).and_then(|reply| {
                    let HashPage { fields, next, .. } = HashPage::parse(reply)?;
                    Ok((name_records(layout, fields).ok_or(Unreadable::Malformed)?, next))
                });
                match isolate_damage(read)? {
                    Ok((fields, next)) => {
                        contents[key].iter_mut().for_each(|all| all.extend(fields.clone()));
                        unread.extend(next.map(|position| (key, position)));
                    }
                    Err(cause) => contents[key] = Err(cause),
                }
            }
        }
        Ok(contents)
    }

    pub fn identify(&self, layout: &Layout, key: &[u8]) -> FoundKey {
        let keys = LayoutKeys::new(&self.context.namespace, layout.name());
        let kind = match str::from_utf8(key) {
            Ok(key) => match keys.subject(key) {
                Some("top") => keys.ranking_of(key).map(KeyKind::Ranking),
                Some("journal") => Some(KeyKind::Journal),
                Some("feed") => Some(KeyKind::Feed),
                Some("moving") => Some(KeyKind::Moving),
                _ if keys
                    .split_tag(key)
                    .is_some_and(|(tag, _)| !placement::of(layout).owns(tag)) =>
                {
                    Some(KeyKind::Moving)
                }
                _ if let Some(annex) = keys.annex_of(key) => Some(KeyKind::Annex(annex)),
                _ => placement::of(layout).identify(layout, keys, key),
            },
            Err(_) => None,
        };
        FoundKey { name: String::from_utf8_lossy(key).into_owned(), kind }
    }

    /// Reads every record in those of `keys` that are [`KeyKind::Values`]. The lineage that it returns knows
    /// their versions. A key that has gone since the scan gives nothing.
    pub(super) async fn read(
        &self,
        lineage: &Arc<Lineage>,
        keys: Vec<FoundKey>,
        deadline: Instant,
    ) -> Result<(Arc<Lineage>, Vec<Finding>)> {
        let container = placement::of(lineage.latest()).container();
        let mut addresses = Vec::new();
        let mut contents = Vec::new();
        for key in keys {
            if let Some(KeyKind::Values { day, records }) = key.kind {
                addresses.push(container.address(key.name, &records[0]));
                contents.push((day, records));
            }
        }
        let fetched = self.reader.fetch(lineage, &addresses, deadline).await?;
        let mut findings = Vec::new();
        for (address, (day, records)) in addresses.iter().zip(contents) {
            findings.extend(read_key(&fetched, address, day, &records));
        }
        Ok((fetched.lineage, findings))
    }

    /// Those of `keys` that may exist, and do not have the fingerprint of `latest`.
    pub async fn outdated(
        &self,
        latest: &Layout,
        keys: Vec<ValuesKey>,
        deadline: Instant,
    ) -> Result<Vec<ValuesKey>> {
        let redis = &self.context.redis;
        let container = placement::of(latest).container();
        let calls = keys.iter().map(|key| container.ask_version(redis, &key.name));
        let replies = redis.run(Access::Read, calls.collect(), deadline).await;

        let mut outdated = Vec::new();
        for (key, reply) in keys.into_iter().zip(replies) {
            if let Ok(reply) = isolate_damage(reply)? {
                let version: Option<Vec<u8>> = parse(reply)?;
                let is_current = |version: Vec<u8>| {
                    version.is_empty() || version == latest.fingerprint.to_be_bytes()
                };
                if version.is_some_and(is_current) {
                    continue;
                }
            }
            outdated.push(key);
        }
        Ok(outdated)
    }

    pub async fn unlink(&self, keys: &[&str], deadline: Instant) -> Result<()> {
        let redis = &self.context.redis;
        let calls = keys.iter().map(|key| redis.command("UNLINK", key)).collect();
        for reply in redis.run(Access::Write, calls, deadline).await {
            reply?;
        }
        Ok(())
    }
}

fn name_records(layout: &Layout, fields: Vec<(Vec<u8>, Vec<u8>)>) -> Option<AnnexFields> {
    let record = |id| layout.record_id(Id::new(String::from_utf8(id).ok()?).ok()?).ok();
    fields.into_iter().map(|(id, value)| Some((record(id)?, value))).collect()
}

fn read_key(
    fetched: &Fetched,
    address: &Address,
    day: Option<Day>,
    records: &[RecordId],
) -> Vec<Finding> {
    let name = &address.key;
    if fetched.is_of_another_type(address) {
        let record = (records.len() == 1).then(|| records[0].clone());
        let cause = Unreadable::Malformed;
        return vec![Finding::Unreadable { what: name.clone(), record, cause }];
    }
    let mut findings = Vec::new();
    for record in records {
        match fetched.decode(address, Part::of(day), record) {
            Ok(None) => {}
            Ok(Some(values)) => {
                findings.push(Finding::Values { record: record.clone(), day, values })
            }
            Err(cause) if records.len() == 1 || matches!(cause, Unreadable::OutOfRange(_)) => {
                let what = format!("id {:?} in {name}", record.id.as_str());
                findings.push(Finding::Unreadable { what, record: Some(record.clone()), cause });
            }
            // Any other damage spoils all the records that share the key.
            Err(cause) => {
                let last = &records[records.len() - 1];
                let what = format!("ids {} to {} in {name}", records[0].id, last.id);
                return vec![Finding::Unreadable { what, record: None, cause }];
            }
        }
    }
    findings
}
