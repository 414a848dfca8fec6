//! Reads a layout's records as pieces: all of them, or those that writers have changed.

use std::collections::BTreeSet;
use std::sync::Arc;

use redis::Value;

use super::pieces::{Content, Piece, Sink};
use crate::calendar::Day;
use crate::id::Id;
use crate::jobs::steps::{deadline, pace};
use crate::jobs::store::Store;
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::Lineage;
use crate::records::store::actors::walk::RecordsWithActors;
use crate::records::store::actors::{ActorsPage, read_marks};
use crate::records::store::fence::Changed;
use crate::records::store::hash_page::{FIELDS_PER_PAGE, HashPage, HashPosition};
use crate::records::store::keys::{Annex, LayoutKeys, RecordKeys};
use crate::records::store::maintenance::Finding;
use crate::records::store::placement::interface::KeyKind;
use crate::records::store::{placement, viewers};
use crate::redis::{Access, Call, Result, Unreadable, isolate_damage, parse};

/// Live requests wait behind a pipeline.
const READS_PER_STEP: usize = 256;

pub struct Source<'a, S> {
    store: &'a Store,
    lineage: &'a Arc<Lineage>,
    pub sink: S,
    /// The keys of the receipts that have been met. Those of a batch that is not finished move last.
    pub receipts: BTreeSet<String>,
}

/// What is to be read, by kind.
#[derive(Default)]
struct Wanted {
    parts: Vec<(RecordId, Option<Day>)>,
    actors: Vec<(RecordId, Id)>,
    lists: Vec<RecordId>,
    annexes: Vec<(RecordId, Annex)>,
    /// These have the suffix of their key.
    markers: Vec<(RecordId, String)>,
    viewers: Vec<(RecordId, (String, u64))>,
    all_viewers: Vec<(RecordId, (String, HashPosition))>,
}

impl<'a, S: Sink> Source<'a, S> {
    pub fn new(store: &'a Store, lineage: &'a Arc<Lineage>, sink: S) -> Self {
        Self { store, lineage, sink, receipts: BTreeSet::new() }
    }

    pub async fn read_all(&mut self) -> anyhow::Result<()> {
        let (maintenance, layout) = (&self.store.records.maintenance, self.lineage.latest());
        let mut scan = maintenance.scan(layout, deadline()).await?;
        while let Some(keys) = scan.next(deadline()).await? {
            self.read_keys(&keys).await?;
        }
        let mut lists = RecordsWithActors::start(maintenance, layout, pace()).await?;
        while let Some(found) = lists.next().await? {
            found.unreadable.iter().for_each(|(key, cause)| self.sink.note_unreadable(key, cause));
            self.read_lists(found.records).await?;
        }
        Ok(())
    }

    pub async fn read_changed(&mut self, changes: Vec<Changed>) -> anyhow::Result<()> {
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
                Changed::Receipts(key) => _ = self.receipts.insert(key),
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
        wanted.lists.push(record.clone());
        wanted.annexes.push((record.clone(), Annex::Links));
        let keys = self.keys(record);
        for (field, _) in layout.once_fields() {
            let all = viewers::all_keys(layout, &keys, field, clock).into_iter();
            let start =
                |key: String| (record.clone(), (keys.suffix_of(&key), HashPosition::default()));
            wanted.all_viewers.extend(all.map(start));
        }
    }

    async fn read_keys(&mut self, keys: &[Vec<u8>]) -> anyhow::Result<()> {
        let (records, layout) = (&self.store.records, self.lineage.latest());
        let layout_keys = LayoutKeys::new(&records.context.namespace, layout.name());
        let mut values = records.key_reader(self.lineage);
        let mut wanted = Wanted::default();
        let (mut links, mut children) = (Vec::new(), Vec::new());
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
                Some(KeyKind::Annex(Annex::Links)) => links.push(key.name),
                Some(KeyKind::Annex(Annex::Children)) => children.push(key.name),
                Some(_) if layout_keys.batch_of(&key.name).is_some() => {
                    _ = self.receipts.insert(key.name)
                }
                Some(_) => values.add(key),
                None => self.sink.note_unreadable(&key.name, &Unreadable::Malformed),
            }
        }
        while let Some(findings) = values.next(deadline()).await? {
            let mut pieces = Vec::with_capacity(findings.len());
            for finding in findings {
                match finding {
                    Finding::Values { record, day, values } => {
                        pieces.push(Piece { record, content: Content::Part(day, Some(values)) });
                    }
                    Finding::Unreadable { what, cause, .. } => {
                        self.sink.note_unreadable(&what, &cause)
                    }
                }
            }
            self.sink.take(pieces).await?;
        }
        self.read_annexes(Annex::Links, &links).await?;
        self.read_annexes(Annex::Children, &children).await?;
        self.read(wanted).await
    }

    async fn read_annexes(&mut self, annex: Annex, keys: &[String]) -> anyhow::Result<()> {
        let contents =
            self.store.records.maintenance.read_annexes(self.lineage.latest(), keys, pace());
        let mut pieces = Vec::new();
        for (key, fields) in keys.iter().zip(contents.await?) {
            let fields = fields.inspect_err(|cause| self.sink.note_unreadable(key, cause));
            let piece =
                |(record, value)| Piece { record, content: Content::Annex(annex, Some(value)) };
            pieces.extend(fields.into_iter().flatten().map(piece));
        }
        self.sink.take(pieces).await
    }

    async fn read(&mut self, wanted: Wanted) -> anyhow::Result<()> {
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

    async fn read_parts(&mut self, parts: Vec<(RecordId, Option<Day>)>) -> anyhow::Result<()> {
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
                    Err(cause) => self.sink.note_unreadable(&name(&record), &cause),
                }
            },
        );
        reading.await?;
        self.sink.take(pieces).await
    }

    async fn read_lists(&mut self, records: Vec<RecordId>) -> anyhow::Result<()> {
        let mut pages = self.store.records.actors.all_pages(self.lineage.latest(), records);
        while let Some(step) = pages.next(deadline()).await? {
            let mut pieces = Vec::with_capacity(step.len());
            for (record, page) in step {
                match page {
                    Ok(ActorsPage { actors, all_chunks, .. }) => {
                        let content = match all_chunks {
                            Some(chunks) => Content::List(actors, chunks),
                            None => Content::Actors(actors),
                        };
                        pieces.push(Piece { record, content });
                    }
                    Err(cause) => self
                        .sink
                        .note_unreadable(&format!("the actors of {}", name(&record)), &cause),
                }
            }
            self.sink.take(pieces).await?;
        }
        Ok(())
    }

    async fn read_all_viewers(
        &mut self,
        mut unread: Vec<(RecordId, (String, HashPosition))>,
    ) -> anyhow::Result<()> {
        let redis = &self.store.context.redis;
        while !unread.is_empty() {
            let ask = |_: &_, keys: &RecordKeys, (suffix, position): &(String, HashPosition)| {
                let key = keys.with_suffix(suffix);
                [position.ask(redis, &key, FIELDS_PER_PAGE), redis.command("PEXPIRETIME", &key)]
            };
            let mut unfinished = Vec::new();
            let read = |record: &RecordId, (suffix, _): &(String, _), [page, expiry]: [_; 2]| {
                let HashPage { fields, next, .. } = HashPage::parse(page)?;
                unfinished
                    .extend(next.map(|position| (record.clone(), (suffix.clone(), position))));
                Ok(viewers_content(suffix, fields, read_expiry(expiry)?))
            };
            self.read_each(&unread, ask, read).await?;
            unread = unfinished;
        }
        Ok(())
    }

    /// Sends the calls that `ask` gives for each item, and passes on what `read` makes of their replies.
    async fn read_each<T, const CALLS: usize>(
        &mut self,
        items: &[(RecordId, T)],
        ask: impl Fn(&RecordId, &RecordKeys, &T) -> [Call; CALLS],
        mut read: impl FnMut(&RecordId, &T, [Value; CALLS]) -> Result<Option<Content>>,
    ) -> anyhow::Result<()> {
        for items in items.chunks(READS_PER_STEP / CALLS) {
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
                    Err(cause) => {
                        self.sink.note_unreadable(&format!("a key of {}", name(record)), &cause)
                    }
                }
            }
            self.sink.take(pieces).await?;
        }
        Ok(())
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
