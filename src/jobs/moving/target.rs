//! Writes pieces into a layout's next placement.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::IndexSet;
use redis::ToRedisArgs;
use tokio::sync::Mutex;
use tokio::task::coop::unconstrained;

use super::claim::{Claim, Halt};
use super::pieces::{Content, Piece, Sink};
use crate::calendar::Day;
use crate::id::Id;
use crate::jobs::steps::{Damage, Progress, deadline};
use crate::layouts::actor_list::{self, Actor};
use crate::layouts::buckets::COMPACT_BYTES_MAX;
use crate::layouts::cells::Part;
use crate::layouts::codec::Values;
use crate::layouts::layout::{Layout, RecordId};
use crate::records::store::actors::edits::Edit;
use crate::records::store::keys::{LayoutKeys, RecordKeys};
use crate::records::store::placement::interface::Place;
use crate::records::store::{placement, viewers};
use crate::redis::{Access, CALL_WEIGHT_MAX, Call, Script, Slot, script};

static MOVING_PUT: LazyLock<Script> = script!("moving/put");

/// Pieces wait until they weigh this much, so that those of one slot can share a call.
const UNSENT_WEIGHT_MAX: usize = 65_536;
/// A piece weighs 1, and 1 more for this many of its bytes.
const BYTES_PER_WEIGHT: usize = 64;
const EDITS_PER_STEP: usize = 512;
const VIEWERS_PER_COMMAND: usize = 16;
const CHUNKS_PER_COMMAND: usize = 4;
/// The name that `lua/moving/put.lua` takes for a total or a slice.
const PART: &str = "";

pub struct Target<'a> {
    claim: &'a Claim<'a>,
    pub layout: &'a Layout,
    pub progress: Progress<'a>,
    damage: &'a Damage<'a>,
    unsent: RefCell<Unsent>,
    /// Held while some are sent.
    sending: Mutex<()>,
}

/// The kinds are sent in this order. Within one, no order matters: whatever changes between two
/// readings of it has been noted, and is copied once more.
#[derive(Default)]
struct Unsent {
    removals: Vec<Put>,
    stores: Vec<Put>,
    /// A scan can find a list twice, and the chunks of two readings must not mix.
    lists: BTreeMap<RecordId, Vec<Vec<u8>>>,
    expiries: Vec<Put>,
    actors: Vec<(RecordId, Vec<Actor>)>,
    weight: usize,
}

/// One command of `lua/moving/put.lua`.
struct Put {
    key: String,
    name: &'static str,
    /// For a part: the day of its shape.
    day: Option<Day>,
    words: Vec<Vec<u8>>,
}

impl Put {
    fn new(name: &'static str, key: String, words: impl ToRedisArgs) -> Self {
        Self { key, name, day: None, words: words.to_redis_args() }
    }

    fn unlink(key: String) -> Self {
        Self::new("UNLINK", key, None::<u8>)
    }
}

impl Sink for Target<'_> {
    /// It may keep them until [`Self::flush`].
    async fn take(&self, pieces: Vec<Piece>) -> anyhow::Result<()> {
        self.progress.advance(pieces.len() as u64);
        for piece in pieces {
            if has_a_place(self.layout, &piece.record, &piece.content)? {
                self.add(piece, &mut self.unsent.borrow_mut());
            }
        }
        let is_full = || self.unsent.borrow().weight >= UNSENT_WEIGHT_MAX;
        if is_full() {
            // Waiting here keeps memory to two lots. The first to wake sends, and the others read on.
            drop(self.sending.lock().await);
            if is_full() {
                self.flush().await?;
            }
        }
        Ok(())
    }
}

impl<'a> Target<'a> {
    pub fn new(
        claim: &'a Claim<'a>,
        layout: &'a Layout,
        progress: Progress<'a>,
        damage: &'a Damage<'a>,
    ) -> Self {
        Self {
            claim,
            layout,
            progress,
            damage,
            unsent: RefCell::default(),
            sending: Mutex::default(),
        }
    }

    /// Writes all that it has taken.
    pub async fn flush(&self) -> anyhow::Result<()> {
        let mut unsent = self.unsent.take();
        // It joins the queue without yielding, so that lots are sent in the order in which they were taken.
        let _sending = unconstrained(self.sending.lock()).await;
        for (record, chunks) in std::mem::take(&mut unsent.lists) {
            self.add_list(&record, &chunks, &mut unsent);
        }
        self.put(unsent.removals).await?;
        self.put(unsent.stores).await?;
        self.put(unsent.expiries).await?;
        self.edit(&unsent.actors).await
    }

    /// Each name ends with the id of its parent, and goes to the slot that this now has.
    pub async fn put_receipts(&self, batch: u64, names: &[String]) -> anyhow::Result<()> {
        let context = &self.claim.store.context;
        let put = |name: &String| {
            let id = name.strip_prefix("c:").or_else(|| Some(name.split_once(":*:")?.1))?;
            let record = RecordId { id: Id::new(id).ok()? };
            let tag = context.redis.tag(context.redis.slot(self.keys(&record).total()));
            let key = LayoutKeys::new(&context.namespace, self.layout.name()).receipts(batch, tag);
            Some(Put::new("SADD", key, name))
        };
        self.put(names.iter().filter_map(put).collect()).await
    }

    fn add(&self, Piece { record, content }: Piece, unsent: &mut Unsent) {
        let Unsent { removals, stores, lists, expiries, actors, weight } = unsent;
        let (keys, id) = (self.keys(&record), record.id.as_str());
        *weight += 1;
        match content {
            Content::Part(day, values) => {
                let place = match placement::of(self.layout).place(&record) {
                    Place::Index(index) => index.to_string(),
                    Place::Field(id) => id.to_owned(),
                };
                let body = values.map(|values| encode_body(self.layout, day, &values));
                *weight += body.as_ref().map_or(0, Vec::len) / BYTES_PER_WEIGHT;
                stores.push(Put { day, ..Put::new(PART, keys.values(day), (place, body)) });
            }
            Content::Actors(joining) => {
                *weight += joining.len();
                actors.push((record, joining));
            }
            Content::List(chunks) if chunks.iter().all(Vec::is_empty) => {}
            Content::List(chunks) => {
                *weight += chunks.iter().map(Vec::len).sum::<usize>() / BYTES_PER_WEIGHT;
                lists.insert(record, chunks);
            }
            Content::Annex(annex, Some(value)) => {
                stores.push(Put::new("HSET", keys.annex(annex), (id, value)))
            }
            Content::Annex(annex, None) => removals.push(Put::new("HDEL", keys.annex(annex), id)),
            Content::Marker { suffix, value: None, .. } => {
                removals.push(Put::unlink(keys.with_suffix(&suffix)))
            }
            Content::Marker { suffix, value: Some(value), expires_at } => {
                *weight += value.len() / BYTES_PER_WEIGHT;
                let expiry = expires_at.map(|time| ("PXAT", time));
                stores.push(Put::new("SET", keys.with_suffix(&suffix), (value, expiry)));
            }
            Content::Viewers { suffix, fields, expires_at } => {
                *weight += fields.len();
                let key = || keys.with_suffix(&suffix);
                let commands = fields.chunks(VIEWERS_PER_COMMAND);
                stores.extend(commands.map(|fields| Put::new("HSET", key(), fields)));
                expiries.extend(expires_at.map(|time| Put::new("PEXPIREAT", key(), time)));
            }
            Content::Cleared => {
                let clock = &self.claim.store.context.clock;
                let fields = self.layout.once_fields();
                let own = fields
                    .flat_map(|(field, _)| viewers::all_keys(self.layout, &keys, field, clock));
                removals.extend(own.chain([keys.actors()]).map(Put::unlink));
                removals.extend(keys.short_lists().map(|key| Put::new("HDEL", key, id)));
            }
        }
    }

    fn add_list(&self, record: &RecordId, chunks: &[Vec<u8>], unsent: &mut Unsent) {
        let (keys, id) = (self.keys(record), record.id.as_str());
        unsent.removals.push(Put::unlink(keys.actors()));
        match (keys.short_lists(), chunks) {
            (Some(shared), [only]) if only.len() <= COMPACT_BYTES_MAX => {
                unsent.stores.push(Put::new("HSET", shared, (id, only)))
            }
            (shared, _) => {
                unsent.stores.extend(shared.map(|key| Put::new("HSET", key, (id, ""))));
                for fields in actor_list::fields(chunks).chunks(CHUNKS_PER_COMMAND) {
                    unsent.stores.push(Put::new("HSET", keys.actors(), fields));
                }
            }
        }
    }

    async fn edit(&self, lists: &[(RecordId, Vec<Actor>)]) -> anyhow::Result<()> {
        let mut edits = Vec::new();
        for (record, actors) in lists {
            for (actor, joins) in actors {
                edits.push(Edit { record, actor, leaves: None, joins: joins.clone() });
            }
        }
        let actors = &self.claim.store.records.actors;
        for edits in edits.chunks(EDITS_PER_STEP) {
            self.claim.check_held()?;
            let (pass, access) = (self.claim.pass(), Access::RepeatableWrite);
            let edited = actors.try_edit(self.layout, pass, access, edits, deadline()).await?;
            for (record, cause) in edited.map_err(|_| Halt::ClaimLost)? {
                self.damage.note(&format!("the copy of id {:?}", record.id.as_str()), &cause);
            }
        }
        Ok(())
    }

    async fn put(&self, puts: Vec<Put>) -> anyhow::Result<()> {
        let mut by_slot = BTreeMap::<_, Vec<_>>::new();
        for put in puts {
            by_slot.entry(self.claim.store.context.redis.slot(&put.key)).or_default().push(put);
        }
        let length = CALL_WEIGHT_MAX.div_ceil(placement::of(self.layout).write_weight());
        let calls = by_slot
            .iter()
            .flat_map(|(&slot, puts)| puts.chunks(length).map(move |puts| self.call(slot, puts)));
        self.claim.run(calls.collect()).await
    }

    fn call(&self, slot: Slot, puts: &[Put]) -> Call {
        let mut days = IndexSet::new();
        let shape_number = |put: &Put| (put.name == PART).then(|| days.insert_full(put.day).0 + 1);
        let shape_numbers: Vec<_> = puts.iter().map(shape_number).collect();
        let shape = |&day| placement::of(self.layout).shape(self.layout, day);
        let keys = puts.iter().map(|put| put.key.as_str().into()).collect();
        let mut call = self
            .claim
            .call(&MOVING_PUT, slot, keys)
            .packed(&Vec::from_iter(days.iter().map(shape)));
        for (Put { name, words, .. }, shape_number) in puts.iter().zip(shape_numbers) {
            let count = 1 + shape_number.iter().len() + words.len();
            call = call.arg(count).arg(name).arg(shape_number).arg(words);
        }
        call
    }

    fn keys(&self, record: &RecordId) -> RecordKeys {
        placement::record_keys(&self.claim.store.context.namespace, self.layout, record)
    }
}

/// Fails for a record that exists and that `layout` has no place for. What no request could reach any
/// more, such as a deleted record's marker, is left behind.
pub fn has_a_place(layout: &Layout, record: &RecordId, content: &Content) -> Result<bool, Halt> {
    let Err(cause) = layout.record_id(record.id.clone()) else { return Ok(true) };
    let exists = match content {
        Content::Part(_, values) => values.is_some(),
        Content::Actors(actors) => actors.iter().any(|(_, elements)| !elements.is_empty()),
        Content::List(chunks) => chunks.iter().any(|chunk| !chunk.is_empty()),
        Content::Annex(_, value) => value.is_some(),
        Content::Marker { .. } | Content::Viewers { .. } | Content::Cleared => false,
    };
    if exists { Err(Halt::Unfit(record.id.clone(), cause)) } else { Ok(false) }
}

/// `values` may be of an earlier version than `layout`.
pub fn encode_body(layout: &Layout, day: Option<Day>, values: &Values) -> Vec<u8> {
    let part = Part::of(day);
    let pairs = layout.elements(part).filter_map(|element| Some((element, values.get(element)?)));
    placement::of(layout).encode_body(layout, part, &Vec::from_iter(pairs))
}
