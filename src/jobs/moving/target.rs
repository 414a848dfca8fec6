//! Writes pieces into a layout's next placement.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::IndexSet;
use redis::ToRedisArgs;

use super::claim::{Claim, Halt};
use super::pieces::{Content, Piece, Sink};
use crate::calendar::Day;
use crate::id::Id;
use crate::jobs::steps::{Observer, Progress, Warning, deadline};
use crate::layouts::actor_list;
use crate::layouts::buckets::COMPACT_BYTES_MAX;
use crate::layouts::cells::Part;
use crate::layouts::codec::Values;
use crate::layouts::layout::{Layout, RecordId};
use crate::records::store::actors::edits::Edit;
use crate::records::store::keys::{LayoutKeys, RecordKeys};
use crate::records::store::placement::interface::Place;
use crate::records::store::{placement, viewers};
use crate::redis::{Access, CALL_WEIGHT_MAX, Call, Script, Slot, Unreadable, script};

static MOVING_PUT: LazyLock<Script> = script!("moving/put");

/// Live requests wait behind a pipeline.
const PIECES_PER_STEP: usize = 512;
const VIEWERS_PER_COMMAND: usize = 16;
/// The name that `lua/moving/put.lua` takes for a total or a slice.
const PART: &str = "";

pub struct Target<'a> {
    pub claim: &'a Claim<'a>,
    pub layout: &'a Layout,
    pub observer: &'a dyn Observer,
    pub progress: Progress<'a>,
    /// Whether all that it was to get could be read.
    pub is_whole: bool,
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
}

impl Sink for Target<'_> {
    async fn take(&mut self, pieces: Vec<Piece>) -> anyhow::Result<()> {
        for pieces in pieces.chunks(PIECES_PER_STEP) {
            let (mut puts, mut edits) = (Vec::new(), Vec::new());
            for Piece { record, content } in pieces {
                if !has_a_place(self.layout, record, content)? {
                    continue;
                }
                if let Content::Actors(actors) = content {
                    let joining = actors.iter().map(|(actor, joins)| (actor, joins.clone()));
                    edits.extend(joining.map(|(actor, joins)| Edit {
                        record,
                        actor,
                        leaves: None,
                        joins,
                    }));
                }
                self.add_puts(record, content, &mut puts);
            }
            self.put(puts).await?;
            for edits in edits.chunks(PIECES_PER_STEP) {
                let actors = &self.claim.store.records.actors;
                let (pass, access) = (self.claim.pass(), Access::RepeatableWrite);
                let edited = actors.try_edit(self.layout, pass, access, edits, deadline()).await?;
                for (record, cause) in edited.map_err(|_| Halt::ClaimLost)? {
                    self.note_unreadable(
                        &format!("the copy of id {:?}", record.id.as_str()),
                        &cause,
                    );
                }
            }
            self.progress.advance(pieces.len() as u64);
        }
        Ok(())
    }

    fn note_unreadable(&mut self, what: &str, cause: &Unreadable) {
        self.is_whole = false;
        self.observer.warn(Warning::Unreadable { what: &what, cause });
    }
}

impl Target<'_> {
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

    fn add_puts(&self, record: &RecordId, content: &Content, puts: &mut Vec<Put>) {
        let (keys, id) = (self.keys(record), record.id.as_str());
        match content {
            Content::Part(day, values) => {
                let place = match placement::of(self.layout).place(record) {
                    Place::Index(index) => index.to_string(),
                    Place::Field(id) => id.to_owned(),
                };
                let body = values.as_ref().map(|values| encode_body(self.layout, *day, values));
                puts.push(Put { day: *day, ..Put::new(PART, keys.values(*day), (place, body)) });
            }
            Content::Actors(_) => {}
            Content::List(actors, _) if actors.is_empty() => {}
            Content::List(_, chunks) => {
                // A scan can find a list twice.
                puts.push(Put::new("UNLINK", keys.actors(), None::<u8>));
                let is_short = keys.shares_total()
                    && matches!(&chunks[..], [only] if only.len() <= COMPACT_BYTES_MAX);
                let short: &[u8] = if is_short { &chunks[0] } else { &[] };
                puts.extend(keys.short_lists().map(|key| Put::new("HSET", key, (id, short))));
                if !is_short {
                    puts.push(Put::new("HSET", keys.actors(), actor_list::fields(chunks)));
                }
            }
            Content::Annex(annex, Some(value)) => {
                puts.push(Put::new("HSET", keys.annex(*annex), (id, value)))
            }
            Content::Annex(annex, None) => puts.push(Put::new("HDEL", keys.annex(*annex), id)),
            Content::Marker { suffix, value: None, .. } => {
                puts.push(Put::new("UNLINK", keys.with_suffix(suffix), None::<u8>))
            }
            Content::Marker { suffix, value: Some(value), expires_at } => {
                let expiry = expires_at.map(|time| ("PXAT", time));
                puts.push(Put::new("SET", keys.with_suffix(suffix), (value, expiry)));
            }
            Content::Viewers { suffix, fields, expires_at } => {
                for fields in fields.chunks(VIEWERS_PER_COMMAND) {
                    puts.push(Put::new("HSET", keys.with_suffix(suffix), fields));
                }
                puts.extend(
                    expires_at.map(|time| Put::new("PEXPIREAT", keys.with_suffix(suffix), time)),
                );
            }
            Content::Cleared => {
                let clock = &self.claim.store.context.clock;
                let fields = self.layout.once_fields();
                let own = fields
                    .flat_map(|(field, _)| viewers::all_keys(self.layout, &keys, field, clock));
                puts.extend(
                    own.chain([keys.actors()]).map(|key| Put::new("UNLINK", key, None::<u8>)),
                );
                puts.extend(keys.short_lists().map(|key| Put::new("HDEL", key, id)));
            }
        }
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
        Content::Actors(actors) | Content::List(actors, _) => {
            actors.iter().any(|(_, elements)| !elements.is_empty())
        }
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
