//! Reads the reply for each step of `lua/records/update.lua`.
//!
//! An answer's details are written by `lua/records/answer.lua`. Markers store them, so their bytes
//! can never change. `docs/reference/storage.md` describes them.

use std::sync::Arc;

use bytes::{Buf, Bytes};
use jiff::Timestamp;
use redis::Value;

use crate::layouts::cells::Element;
use crate::layouts::field::Bound;
use crate::records::store::fence::Fenced;
use crate::records::store::placement;
use crate::records::store::placement::interface::Container;
use crate::records::store::prepared::PreparedWrite;
use crate::records::update::{
    Action, Applied, Change, Effect, Outcome, Receipt, Snapshot, WriteResult,
};

pub enum WriteAnswer {
    Done(Receipt),
    /// Nothing was written, because a key holds another version or is damaged.
    Stale,
    /// Nothing was written, because the record is damaged within keys of the latest version.
    Damaged,
    /// Nothing was written, to keep its place behind a stale write to the same key.
    Skipped,
    /// Nothing was written, because the delivery came too late.
    Late,
    /// Nothing of the whole call was written, because its lineage is behind.
    Fenced(Fenced),
    /// Nothing of the whole call was written, because for Redis it is another day.
    WrongDay {
        now: Timestamp,
    },
}

impl WriteAnswer {
    pub fn wrong_day_at(&self) -> Option<Timestamp> {
        match *self {
            Self::WrongDay { now } => Some(now),
            _ => None,
        }
    }
}

/// Adds an answer for each write of `step`. `None` if the reply is not of the script's form.
pub fn read_step(
    step: &[PreparedWrite],
    reply: Value,
    answers: &mut Vec<WriteAnswer>,
) -> Option<()> {
    if let Value::BulkString(image) = reply {
        return read_fast_increment(step, image.into(), answers);
    }
    match reply.as_sequence()? {
        [Value::BulkString(word), Value::Array(replies)] if word == b"one_by_one" => {
            for (prepared, reply) in step.iter().zip(replies) {
                answers.push(read_answer(prepared, reply.as_sequence()?)?);
            }
        }
        reply => {
            for (earlier_writes, prepared) in (0..).zip(step) {
                let mut answer = read_answer(prepared, reply)?;
                if step.len() > 1 {
                    take_share_of_sum(&mut answer, prepared, earlier_writes)?;
                }
                answers.push(answer);
            }
        }
    }
    Some(())
}

/// The fast path meets no bound, so one image tells all. It replies with the one that it has at
/// hand: a string as it was, or an entry as it now is.
fn read_fast_increment(
    step: &[PreparedWrite],
    mut image: Bytes,
    answers: &mut Vec<WriteAnswer>,
) -> Option<()> {
    let prepared = &step[0];
    let change = *prepared.write.update.changes.first()?;
    let _fingerprint = image.try_get_u32().ok()?;
    let layout = Arc::clone(prepared.lineage.latest());
    let placement = placement::of(&layout);
    let body = placement.take_body(&layout, prepared.part, &mut image)?;
    let writes_in_image = match placement.container() {
        Container::String => 0,
        Container::Bucket => step.len() as i128,
    };
    let found = Snapshot { layout, part: prepared.part, exists: true, body };
    for (earlier_writes, found) in (0..).zip(std::iter::repeat_n(found, step.len())) {
        let effects = vec![share_of_sum(&found, change, earlier_writes - writes_in_image)?];
        answers.push(WriteAnswer::Done(WriteResult::Applied(Applied { found, effects }).into()));
    }
    Some(())
}

/// Narrows the answer for a whole run, which met no bound, to one of its writes.
fn take_share_of_sum(
    answer: &mut WriteAnswer,
    prepared: &PreparedWrite,
    earlier_writes: i128,
) -> Option<()> {
    if let WriteAnswer::Done(Receipt { result: WriteResult::Applied(applied), .. }) = answer {
        for (effect, &change) in applied.effects.iter_mut().zip(&prepared.write.update.changes) {
            *effect = share_of_sum(&applied.found, change, earlier_writes)?;
        }
    }
    Some(())
}

/// The effect of an addition that came `writes_later` equal ones after `found`.
fn share_of_sum(found: &Snapshot, change: Change, writes_later: i128) -> Option<Effect> {
    let Change { element, action: Action::Add(amount) } = change else { return None };
    let previous = i128::from(found.get(element)?) + amount * writes_later;
    Some(Effect {
        element,
        previous: previous.try_into().ok()?,
        value: (previous + amount).try_into().ok()?,
        outcome: Outcome::Applied,
        slice_saturated: false,
    })
}

fn read_answer(prepared: &PreparedWrite, reply: &[Value]) -> Option<WriteAnswer> {
    let words = reply.iter().map(|value| match value {
        Value::BulkString(bytes) => Some(bytes.as_slice()),
        _ => None,
    });
    match *words.collect::<Option<Vec<_>>>()? {
        [b"stale"] => Some(WriteAnswer::Stale),
        [b"damaged"] => Some(WriteAnswer::Damaged),
        [b"skipped"] => Some(WriteAnswer::Skipped),
        [b"late"] => Some(WriteAnswer::Late),
        [b"delivered"] => Some(WriteAnswer::Done(WriteResult::Delivered.into())),
        [b"mismatch"] => Some(WriteAnswer::Done(WriteResult::Mismatch.into())),
        [b"outside_retention"] => {
            let cause = prepared.outside_retention.clone()?;
            Some(WriteAnswer::Done(WriteResult::OutsideRetention(cause).into()))
        }
        [b"replayed", word, details] => match read_details(prepared, word, details)? {
            WriteAnswer::Done(receipt) => {
                Some(WriteAnswer::Done(Receipt { replayed: true, ..receipt }))
            }
            not_done => Some(not_done),
        },
        [word, details] => read_details(prepared, word, details),
        _ => None,
    }
}

fn read_details(prepared: &PreparedWrite, word: &[u8], details: &[u8]) -> Option<WriteAnswer> {
    let mut details = Bytes::copy_from_slice(details);
    let exists = details.try_get_u8().ok()? == b'1';
    let fingerprint = details.try_get_u32().ok()?;
    // Only a replayed answer can be of a version that this instance has yet to learn.
    let Some(layout) = prepared.lineage.by_fingerprint(fingerprint) else {
        return Some(WriteAnswer::Stale);
    };
    let part = prepared.part;
    let body = placement::of(layout).take_body(layout, part, &mut details)?;
    let found = Snapshot { layout: Arc::clone(layout), part, exists, body };

    let update = &prepared.write.update;
    let result = match word {
        b"unchanged" => WriteResult::Unchanged(found),
        b"overflow" => {
            let position = usize::from(details.try_get_u16().ok()?);
            let element = update.changes.get(position)?.element;
            let bound = if details == "min" { Bound::Min } else { Bound::Max };
            WriteResult::Overflow { found, element, bound }
        }
        b"unexpected" => {
            let position = usize::from(details.try_get_u16().ok()?);
            let &(element, expected) = update.expects.get(position)?;
            WriteResult::Unexpected { found, element, expected }
        }
        b"applied" => {
            let mut effects = Vec::with_capacity(update.changes.len());
            for change in &update.changes {
                effects.push(read_effect(&found, change.element, &mut details)?);
            }
            while let Ok(replaced) = details.try_get_u32() {
                effects.push(read_effect(&found, replaced.into(), &mut details)?);
            }
            WriteResult::Applied(Applied { found, effects })
        }
        _ => return None,
    };
    Some(WriteAnswer::Done(result.into()))
}

fn read_effect(found: &Snapshot, element: Element, details: &mut Bytes) -> Option<Effect> {
    let code = details.try_get_u8().ok()?;
    let value = details.try_get_i64().ok()?;
    let outcome = match code {
        b'a' | b'A' => Outcome::Applied,
        b'r' => Outcome::Repeated,
        b's' | b'S' => Outcome::Saturated(Bound::Max),
        b'f' | b'F' => Outcome::Saturated(Bound::Min),
        b'w' | b'W' => Outcome::Wrapped(Bound::Max),
        b'u' | b'U' => Outcome::Wrapped(Bound::Min),
        _ => return None,
    };
    let slice_saturated = matches!(code, b'A' | b'S' | b'F' | b'W' | b'U');
    let previous = found.get(element)?;
    Some(Effect { element, previous, value, outcome, slice_saturated })
}
