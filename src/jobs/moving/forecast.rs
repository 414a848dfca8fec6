//! Estimates the memory that a layout's records take in a placement, by reading them all.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use anyhow::ensure;

use super::claim::Halt;
use super::pieces::{Content, Piece, Sink};
use super::source::Source;
use super::target::{encode_body, has_a_place};
use crate::id::plain_number;
use crate::jobs::steps::{Damage, Observer, Progress, deadline, progress};
use crate::jobs::store::Store;
use crate::layouts::actor_list;
use crate::layouts::buckets::COMPACT_BYTES_MAX;
use crate::layouts::layout::{FINGERPRINT_BYTES, Layout, RecordId};
use crate::layouts::lineage::Lineage;
use crate::layouts::memory::{self, EXPIRY_BYTES, HashSize};
use crate::records::store::keys::RecordKeys;
use crate::records::store::placement;
use crate::records::store::placement::interface::Shape;
use crate::redis::{Namespace, health};

/// The chunks of a long list hold this much on average.
const CHUNK_BYTES: usize = 240;
const CHUNK_NAME_BYTES: usize = 4;

/// The estimate is rough, shards are uneven, and callers go on writing.
const ROOM_FACTOR: f64 = 1.4;

/// In bytes.
#[derive(Clone, Copy)]
pub struct Forecast {
    pub before: u64,
    pub after: u64,
    /// The observer was warned of each.
    pub unreadable: u64,
}

/// It fails for an id that `next` has no place for.
pub async fn compare(
    store: &Store,
    lineage: &Arc<Lineage>,
    next: &Layout,
    observer: &dyn Observer,
) -> anyhow::Result<Forecast> {
    let tallies = [lineage.latest().as_ref(), next]
        .map(|layout| Tally::new(&store.context.namespace, layout));
    let progress = progress(observer, next.name(), "parts of records measured");
    let damage = &Damage::new(observer);
    let source =
        Source::new(store, lineage, Comparison { tallies: tallies.into(), progress }, damage);
    source.read_all().await?;
    let [before, after] = source.sink.tallies.into_inner().map(Tally::bytes);
    Ok(Forecast { before, after, unreadable: damage.count() })
}

impl Forecast {
    /// Refuses a move whose copy would not fit under Redis's `maxmemory`.
    pub async fn check_room(&self, store: &Store) -> anyhow::Result<()> {
        let needed = self.after as f64 * ROOM_FACTOR;
        match memory_left(store).await? {
            Some(left) if left < needed => Err(Halt::NoRoom { needed, left }.into()),
            _ => Ok(()),
        }
    }
}

/// As [`Forecast::check_room`]. It reads the records only if Redis has a limit.
pub async fn check_room(
    store: &Store,
    lineage: &Arc<Lineage>,
    next: &Layout,
    observer: &dyn Observer,
) -> anyhow::Result<()> {
    if memory_left(store).await?.is_none() {
        return Ok(());
    }
    let forecast = compare(store, lineage, next, observer).await?;
    ensure!(forecast.unreadable == 0, Halt::Unreadable);
    forecast.check_room(store).await
}

/// A copy is spread evenly over the shards, so the fullest one decides.
async fn memory_left(store: &Store) -> anyhow::Result<Option<f64>> {
    let left = health::check(&store.context.redis, deadline()).await?.memory_left;
    Ok(left.iter().min().map(|least| (least * left.len() as u64) as f64))
}

struct Comparison<'a> {
    tallies: RefCell<[Tally<'a>; 2]>,
    progress: Progress<'a>,
}

impl Sink for Comparison<'_> {
    async fn take(&self, pieces: Vec<Piece>) -> anyhow::Result<()> {
        self.progress.advance(pieces.len() as u64);
        for tally in self.tallies.borrow_mut().iter_mut() {
            pieces.iter().try_for_each(|piece| tally.add(piece))?;
        }
        Ok(())
    }
}

struct Tally<'a> {
    namespace: &'a Namespace,
    layout: &'a Layout,
    /// Of the keys that one piece fills alone.
    own_bytes: usize,
    pages: HashMap<String, usize>,
    /// Those that several pieces fill, each with the bytes of its expiry.
    hashes: HashMap<String, (HashSize, usize)>,
}

impl<'a> Tally<'a> {
    fn new(namespace: &'a Namespace, layout: &'a Layout) -> Self {
        Self { namespace, layout, own_bytes: 0, pages: HashMap::new(), hashes: HashMap::new() }
    }

    fn add(&mut self, Piece { record, content }: &Piece) -> Result<(), Halt> {
        if !has_a_place(self.layout, record, content)? {
            return Ok(());
        }
        let keys = placement::record_keys(self.namespace, self.layout, record);
        match content {
            Content::Part(day, Some(values)) => {
                let (key, expiry) = (keys.values(*day), day.map_or(0, |_| EXPIRY_BYTES));
                match placement::of(self.layout).shape(self.layout, *day) {
                    Shape::String(shape) if shape.records > 1 => {
                        _ = self.pages.insert(key, shape.key_bytes)
                    }
                    Shape::String(shape) => {
                        self.own_bytes += memory::key(key.len(), shape.key_bytes) + expiry
                    }
                    Shape::Bucket(_) => {
                        let start = || (HashSize::of(0, FINGERPRINT_BYTES), expiry);
                        let (bucket, _) = self.hashes.entry(key).or_insert_with(start);
                        bucket
                            .add(field_bytes(record), encode_body(self.layout, *day, values).len());
                    }
                }
            }
            Content::Actors(actors) => {
                let items =
                    actors.iter().map(|(actor, of)| actor_list::name(actor).len() + of.len());
                self.add_actors(record, &keys, items.sum());
            }
            Content::List(chunks) => {
                self.add_actors(record, &keys, chunks.iter().map(Vec::len).sum())
            }
            Content::Annex(annex, Some(value)) if keys.shares_total() => {
                self.hash(keys.annex(*annex)).add(field_bytes(record), value.len());
            }
            Content::Annex(annex, Some(value)) => {
                self.own_bytes +=
                    HashSize::of(field_bytes(record), value.len()).bytes(keys.annex(*annex).len());
            }
            Content::Marker { suffix, value: Some(value), .. } => {
                self.own_bytes +=
                    memory::key(keys.with_suffix(suffix).len(), value.len()) + EXPIRY_BYTES;
            }
            Content::Viewers { suffix, fields, .. } => {
                let mut hash = HashSize::default();
                fields.iter().for_each(|(field, value)| hash.add(field.len(), value.len()));
                self.own_bytes += hash.bytes(keys.with_suffix(suffix).len()) + EXPIRY_BYTES;
            }
            Content::Part(_, None)
            | Content::Annex(_, None)
            | Content::Marker { .. }
            | Content::Cleared => {}
        }
        Ok(())
    }

    fn add_actors(&mut self, record: &RecordId, keys: &RecordKeys, bytes: usize) {
        match keys.short_lists() {
            Some(key) if bytes <= COMPACT_BYTES_MAX => {
                self.hash(key).add(field_bytes(record), bytes)
            }
            None if bytes <= COMPACT_BYTES_MAX => {
                self.own_bytes += HashSize::of(CHUNK_NAME_BYTES, bytes).bytes(keys.actors().len());
            }
            _ => {
                let (hash, chunks) = (self.hash(keys.actors()), bytes.div_ceil(CHUNK_BYTES));
                (0..chunks).for_each(|_| hash.add(CHUNK_NAME_BYTES, bytes / chunks));
            }
        }
    }

    fn hash(&mut self, key: String) -> &mut HashSize {
        &mut self.hashes.entry(key).or_default().0
    }

    fn bytes(self) -> u64 {
        let pages = self.pages.iter().map(|(key, &bytes)| memory::key(key.len(), bytes));
        let hashes = self.hashes.iter().map(|(key, (hash, expiry))| hash.bytes(key.len()) + expiry);
        (self.own_bytes + pages.chain(hashes).sum::<usize>()) as u64
    }
}

/// A compact Hash stores a number in binary.
fn field_bytes(record: &RecordId) -> usize {
    let id = record.id.as_str();
    plain_number(id).map_or(id.len(), |_| id.len().div_ceil(2))
}
