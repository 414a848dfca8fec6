//! Reads a layout's records as pieces: all of them, or those that writers have changed.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures_util::stream::{self, StreamExt, TryStreamExt};
use redis::Value;

use super::claim::CONNECTIONS;
use super::pieces::{Content, Piece, Sink};
use crate::calendar::Day;
use crate::id::Id;
use crate::jobs::steps::{Damage, deadline, pace};
use crate::jobs::store::Store;
use crate::layouts::actor_list;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Lineage;
use crate::records::store::actors::{ActorsPage, read_marks};
use crate::records::store::fence::Changed;
use crate::records::store::hash_page::{FIELDS_PER_PAGE, HashPage, HashPosition};
use crate::records::store::keys::{Annex, LayoutKeys, RecordKeys};
use crate::records::store::maintenance::{AnnexFields, Finding};
use crate::records::store::placement::interface::KeyKind;
use crate::records::store::{placement, viewers};
use crate::redis::{Access, Call, Result, Unreadable, isolate_damage, parse};

/// Redis takes a pipeline some kilobytes at a time, and serves its other clients in between.
const READS_PER_STEP: usize = 2_048;

pub struct Source<'a, S> {
    store: &'a Store,
    lineage: &'a Arc<Lineage>,
    pub sink: S,
    damage: &'a Damage<'a>,
    /// The keys of the receipts that have been met. Those of a batch that is not finished move last.
    pub receipts: RefCell<BTreeSet<String>>,
    /// The records whose actors have both a Hash of their own and a trace in a shared one.
    long_lists: RefCell<BTreeSet<RecordId>>,
}

/// What is to be read, by kind.
#[derive(Default)]
struct Wanted {
    parts: Vec<(RecordId, Option<Day>)>,
    actors: Vec<(RecordId, Id)>,
    lists: BTreeSet<RecordId>,
    annexes: Vec<(RecordId, Annex)>,
    /// These have the suffix of their key.
    markers: Vec<(RecordId, String)>,
    viewers: Vec<(RecordId, (String, u64))>,
    all_viewers: Vec<(RecordId, (String, HashPosition))>,
}

impl<'a, S: Sink> Source<'a, S> {
    pub fn new(
        store: &'a Store,
        lineage: &'a Arc<Lineage>,
        sink: S,
        damage: &'a Damage<'a>,
    ) -> Self {
        Self {
            store,
            lineage,
            sink,
            damage,
            receipts: RefCell::default(),
            long_lists: RefCell::default(),
        }
    }

    pub async fn read_all(&self) -> anyhow::Result<()> {
        let (maintenance, layout) = (&self.store.records.maintenance, self.lineage.latest());
        let pages = maintenance.scan(layout, deadline()).await?.into_pages(pace()).err_into();
        pages.try_for_each_concurrent(CONNECTIONS, async |keys| self.read_keys(&keys).await).await
    }

    pub async fn read_changed(&self, changes: Vec<Changed>) -> anyhow::Result<()> {
        let mut wanted = Wanted::default();
        let mut cleared = Vec::new();
        let record = |id| RecordId { id };
        for changed in changes {
            match changed {
                Changed::Part(id, day) => {
                    wanted.parts.push((record(id), day.map(Day::from_number)))
                }
                Changed::Actor { record: id, actor } => wanted.actors.push((record(id), actor)),
                Changed::Marker(id, suffix) => wanted.markers.push((record(id), suffix)),
                Changed::Viewer { record: id, suffix, hash } => {
                    wanted.viewers.push((record(id), (suffix, hash)))
                }
                Changed::Annex(id, annex) => wanted.annexes.push((record(id), annex)),
                Changed::Receipts(key) => _ = self.receipts.borrow_mut().insert(key),
                Changed::Record(id) => {
                    self.want_all_of(&record(id.clone()), &mut wanted);
                    cleared.push(Piece { record: record(id), content: Content::Cleared });
                }
            }
        }
        self.sink.take(cleared).await?;
        self.read(wanted).await
    }

    fn want_all_of(&self, record: &RecordId, wanted: &mut Wanted) {
        let (layout, clock) = (self.lineage.latest(), &self.store.context.clock);
        let days = self.lineage.possible_days(clock.now()).into_iter().map(Some);
        wanted.parts.extend(days.chain([None]).map(|day| (record.clone(), day)));
        wanted.lists.insert(record.clone());
        wanted.annexes.push((record.clone(), Annex::Links));
        let keys = self.keys(record);
        for (field, _) in layout.once_fields() {
            let all = viewers::all_keys(layout, &keys, field, clock).into_iter();
            let start =
                |key: String| (record.clone(), (keys.suffix_of(&key), HashPosition::default()));
            wanted.all_viewers.extend(all.map(start));
        }
    }

    async fn read_keys(&self, keys: &[Vec<u8>]) -> anyhow::Result<()> {
        let (records, layout) = (&self.store.records, self.lineage.latest());
        let layout_keys = LayoutKeys::new(&records.context.namespace, layout.name());
        let mut values = records.key_reader(self.lineage).in_long_steps();
        let mut wanted = Wanted::default();
        let (mut links, mut children, mut short_lists) = (Vec::new(), Vec::new(), Vec::new());
        for key in keys.iter().map(|key| records.maintenance.identify(layout, key)) {
            let suffix = |record| self.keys(record).suffix_of(&key.name);
            match &key.kind {
                Some(KeyKind::Marker(record)) => {
                    wanted.markers.push((record.clone(), suffix(record)))
                }
                Some(KeyKind::Viewers(record)) => {
                    wanted
                        .all_viewers
                        .push((record.clone(), (suffix(record), HashPosition::default())));
                }
                Some(KeyKind::Actors(record)) => wanted.lists.extend(self.if_new(record.clone())),
                Some(KeyKind::Annex(Annex::ShortLists)) => short_lists.push(key.name),
                Some(KeyKind::Annex(Annex::Links)) => links.push(key.name),
                Some(KeyKind::Annex(Annex::Children)) => children.push(key.name),
                Some(_) if layout_keys.batch_of(&key.name).is_some() => {
                    _ = self.receipts.borrow_mut().insert(key.name)
                }
                Some(_) => values.add(key),
                None => self.damage.note(&key.name, &Unreadable::Malformed),
            }
        }
        while let Some(findings) = values.next(deadline()).await? {
            let mut pieces = Vec::with_capacity(findings.len());
            for finding in findings {
                match finding {
                    Finding::Values { record, day, values } => {
                        pieces.push(Piece { record, content: Content::Part(day, Some(values)) });
                    }
                    Finding::Unreadable { what, cause, .. } => self.damage.note(&what, &cause),
                }
            }
            self.sink.take(pieces).await?;
        }
        for (annex, keys) in [(Annex::Links, links), (Annex::Children, children)] {
            let piece =
                |(record, value)| Piece { record, content: Content::Annex(annex, Some(value)) };
            self.sink
                .take(self.read_annexes(&keys).await?.into_iter().map(piece).collect())
                .await?;
        }
        // A list that has left its shared Hash during the scan is found by its trace there.
        for (record, chunk) in self.read_annexes(&short_lists).await? {
            wanted.lists.extend(if chunk.is_empty() { self.if_new(record) } else { Some(record) });
        }
        self.read(wanted).await
    }

    /// For a record whose actors have a Hash of their own.
    fn if_new(&self, record: RecordId) -> Option<RecordId> {
        let can_have_trace = self.keys(&record).shares_total();
        (!can_have_trace || self.long_lists.borrow_mut().insert(record.clone())).then_some(record)
    }

    async fn read_annexes(&self, keys: &[String]) -> anyhow::Result<AnnexFields> {
        let contents = self
            .store
            .records
            .maintenance
            .read_annexes(self.lineage.latest(), keys, pace())
            .await?;
        let readable = keys
            .iter()
            .zip(contents)
            .flat_map(|(key, fields)| fields.inspect_err(|cause| self.damage.note(key, cause)));
        Ok(readable.flatten().collect())
    }

    async fn read(&self, wanted: Wanted) -> anyhow::Result<()> {
        let (records, layout) = (&self.store.records, self.lineage.latest());
        let redis = &records.context.redis;
        self.read_parts(wanted.parts).await?;
        self.read_lists(wanted.lists).await?;

        let ask = |record: &_, _: &_, actor: &_| [records.actors.ask_actor(layout, record, actor)];
        let read = |_: &_, actor: &Id, [marks]: [_; 1]| {
            Ok(Some(Content::Actors(vec![(actor.clone(), read_marks(marks)?)])))
        };
        self.read_each(&wanted.actors, ask, read).await?;

        let ask = |record: &RecordId, keys: &RecordKeys, &annex: &_| {
            [redis.command("HGET", &keys.annex(annex)).arg(record.id.as_str())]
        };
        let read =
            |_: &_, &annex: &_, [value]: [_; 1]| Ok(Some(Content::Annex(annex, parse(value)?)));
        self.read_each(&wanted.annexes, ask, read).await?;

        let ask = |_: &_, keys: &RecordKeys, suffix: &String| {
            ["GET", "PEXPIRETIME"].map(|name| redis.command(name, &keys.with_suffix(suffix)))
        };
        let read = |_: &_, suffix: &String, [value, expiry]: [_; 2]| {
            let (value, expires_at) = parse::<Option<_>>(value)?.zip(read_expiry(expiry)?).unzip();
            Ok(Some(Content::Marker {
                suffix: suffix.clone(),
                value,
                expires_at: expires_at.flatten(),
            }))
        };
        self.read_each(&wanted.markers, ask, read).await?;

        let ask = |_: &_, keys: &RecordKeys, (suffix, hash): &(String, u64)| {
            let key = keys.with_suffix(suffix);
            [
                redis.command("HGET", &key).arg(&hash.to_be_bytes()),
                redis.command("PEXPIRETIME", &key),
            ]
        };
        let read = |_: &_, (suffix, hash): &(String, u64), [value, expiry]: [_; 2]| {
            let field = parse::<Option<_>>(value)?.map(|value| (hash.to_be_bytes().into(), value));
            Ok(viewers_content(suffix, Vec::from_iter(field), read_expiry(expiry)?))
        };
        self.read_each(&wanted.viewers, ask, read).await?;
        self.read_all_viewers(wanted.all_viewers).await
    }

    async fn read_parts(&self, parts: Vec<(RecordId, Option<Day>)>) -> anyhow::Result<()> {
        let (records, days): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        let mut pieces = Vec::with_capacity(records.len());
        let mut grid = self.store.records.primary_grid(self.lineage, pace());
        let reading = grid.read_some(
            &records,
            &days,
            |position| position..position + 1,
            |cell| {
                let record = records[cell.record].clone();
                match cell.values {
                    Ok(values) => pieces
                        .push(Piece { record, content: Content::Part(days[cell.day], values) }),
                    Err(cause) => self.damage.note(&name(&record), &cause),
                }
            },
        );
        reading.await?;
        self.sink.take(pieces).await
    }

    async fn read_lists(&self, records: BTreeSet<RecordId>) -> anyhow::Result<()> {
        let actors = &self.store.records.actors;
        let mut pages = actors.all_pages(self.lineage.latest(), Vec::from_iter(records));
        // For each list that has only chunks: how many it had at first, and those read so far.
        let mut begun = BTreeMap::<_, (usize, Vec<_>)>::new();
        while let Some(step) = pages.next(deadline()).await? {
            let mut pieces = Vec::with_capacity(step.len());
            for (record, page) in step {
                let ActorsPage { actors, chunks, chunk_count, next, .. } = match page {
                    Ok(page) => page,
                    Err(cause) => {
                        self.damage.note(&format!("the actors of {}", name(&record)), &cause);
                        continue;
                    }
                };
                let list = chunk_count.map(|count| (count, Vec::new()));
                let Some((count, mut list)) = list.or_else(|| begun.remove(&record)) else {
                    pieces.push(Piece { record, content: Content::Actors(actors) });
                    continue;
                };
                list.extend(chunks);
                if next.is_some() {
                    begun.insert(record, (count, list));
                    continue;
                }
                // A chunk that was split off meanwhile can repeat actors, so those go one by one.
                let split_off = list.split_off(count.min(list.len()));
                pieces.push(Piece { record: record.clone(), content: Content::List(list) });
                for chunk in split_off {
                    let content = Content::Actors(actor_list::read_chunk(&chunk)?);
                    pieces.push(Piece { record: record.clone(), content });
                }
            }
            self.sink.take(pieces).await?;
        }
        Ok(())
    }

    async fn read_all_viewers(
        &self,
        mut unread: Vec<(RecordId, (String, HashPosition))>,
    ) -> anyhow::Result<()> {
        let redis = &self.store.context.redis;
        while !unread.is_empty() {
            let ask = |_: &_, keys: &RecordKeys, (suffix, position): &(String, HashPosition)| {
                let key = keys.with_suffix(suffix);
                [position.ask(redis, &key, FIELDS_PER_PAGE), redis.command("PEXPIRETIME", &key)]
            };
            let unfinished = RefCell::new(Vec::new());
            let read = |record: &RecordId, (suffix, _): &(String, _), [page, expiry]: [_; 2]| {
                let HashPage { fields, next, .. } = HashPage::parse(page)?;
                unfinished
                    .borrow_mut()
                    .extend(next.map(|position| (record.clone(), (suffix.clone(), position))));
                Ok(viewers_content(suffix, fields, read_expiry(expiry)?))
            };
            self.read_each(&unread, ask, read).await?;
            unread = unfinished.take();
        }
        Ok(())
    }

    /// Sends the calls that `ask` gives for each item, and passes on what `read` makes of their replies.
    async fn read_each<T, const CALLS: usize>(
        &self,
        items: &[(RecordId, T)],
        ask: impl Fn(&RecordId, &RecordKeys, &T) -> [Call; CALLS],
        read: impl Fn(&RecordId, &T, [Value; CALLS]) -> Result<Option<Content>>,
    ) -> anyhow::Result<()> {
        let step = async |items: &[(RecordId, T)]| {
            let calls =
                items.iter().flat_map(|(record, item)| ask(record, &self.keys(record), item));
            let mut replies = self
                .store
                .context
                .redis
                .run(Access::Read, calls.collect(), deadline())
                .await
                .into_iter();
            let mut pieces = Vec::with_capacity(items.len());
            for (record, item) in items {
                let own: Vec<_> = replies.by_ref().take(CALLS).collect();
                let own = own.into_iter().collect::<Result<Vec<_>, _>>().map_err(Into::into);
                let content = own.and_then(|own| {
                    read(record, item, own.try_into().expect("each call has a reply"))
                });
                match isolate_damage(content)? {
                    Ok(content) => pieces
                        .extend(content.map(|content| Piece { record: record.clone(), content })),
                    Err(cause) => self.damage.note(&format!("a key of {}", name(record)), &cause),
                }
            }
            self.sink.take(pieces).await
        };
        let steps = stream::iter(items.chunks(READS_PER_STEP / CALLS));
        steps.map(Ok).try_for_each_concurrent(CONNECTIONS, &step).await
    }

    fn keys(&self, record: &RecordId) -> RecordKeys {
        placement::record_keys(&self.store.context.namespace, self.lineage.latest(), record)
    }
}

/// `None` if the key has gone, and otherwise its expiry, if it has one.
fn read_expiry(reply: Value) -> Result<Option<Option<i64>>> {
    const NO_SUCH_KEY: i64 = -2;

    let time: i64 = parse(reply)?;
    Ok((time != NO_SUCH_KEY).then_some((time >= 0).then_some(time)))
}

fn viewers_content(
    suffix: &str,
    fields: Vec<(Vec<u8>, Vec<u8>)>,
    expiry: Option<Option<i64>>,
) -> Option<Content> {
    let expires_at = expiry.filter(|_| !fields.is_empty())?;
    Some(Content::Viewers { suffix: suffix.to_owned(), fields, expires_at })
}

fn name(record: &RecordId) -> String {
    format!("id {:?}", record.id.as_str())
}
