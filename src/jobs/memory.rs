//! Asks Redis how much memory the keys of the namespace take, and tells what each key belongs to.

use tokio::time::Instant;

use crate::redis::{Access, Context, Result, Scan, isolate_damage, parse};

/// The lower of the two usual values of `hash-max-listpack-entries`.
const COMPACT_ENTRIES_USUAL: u64 = 128;

pub struct Memory {
    context: Context,
}

impl Memory {
    pub(super) fn new(context: &Context) -> Self {
        Self { context: context.clone() }
    }

    pub async fn scan(&self, deadline: Instant) -> Result<Scan> {
        Ok(Scan::start(&self.context.redis, self.context.namespace.pattern(), deadline).await?)
    }

    pub fn owner<'a>(&self, key: &'a str) -> Owner<'a> {
        let rest = key.strip_prefix(self.context.namespace.as_str());
        rest.and_then(|rest| rest.strip_prefix(':')).map_or(Owner::Unknown, Owner::of)
    }

    /// Redis's estimate for each key, or `None` for one that has gone.
    pub async fn bytes(&self, keys: &[&str], deadline: Instant) -> Result<Vec<Option<u64>>> {
        let redis = &self.context.redis;
        let calls = keys.iter().map(|key| redis.subcommand("MEMORY", "USAGE", key)).collect();
        let replies = redis.run(Access::Read, calls, deadline).await;
        replies.into_iter().map(|reply| Ok(parse(reply?)?)).collect()
    }

    /// A key of another type has no records.
    pub async fn fills(&self, buckets: &[&str], deadline: Instant) -> Result<Vec<BucketFill>> {
        let redis = &self.context.redis;
        let calls = buckets.iter().map(|key| redis.command("HLEN", key)).collect();
        let mut fills = Vec::with_capacity(buckets.len());
        for reply in redis.run(Access::Read, calls, deadline).await {
            let fields: u64 = isolate_damage(reply)?.map_or(Ok(0), parse)?;
            // One field is the header.
            fills.push(BucketFill { records: fields.saturating_sub(1), is_overfull: false });
        }

        let mut crowded: Vec<_> = buckets.iter().zip(&mut fills).collect();
        crowded.retain(|(_, fill)| fill.records >= COMPACT_ENTRIES_USUAL);
        let calls = crowded.iter().map(|(key, _)| redis.subcommand("OBJECT", "ENCODING", key));
        let replies = redis.run(Access::Read, calls.collect(), deadline).await;
        for ((_, fill), reply) in crowded.into_iter().zip(replies) {
            fill.is_overfull = parse::<Option<String>>(reply?)?.as_deref() == Some("hashtable");
        }
        Ok(fills)
    }
}

pub struct BucketFill {
    pub records: u64,
    /// Whether it has so many that it has lost its compact form.
    pub is_overfull: bool,
}

/// What a key of a namespace belongs to.
pub enum Owner<'a> {
    Layout(&'a str),
    Policy {
        name: &'a str,
        kind: &'static str,
    },
    Audiences {
        kind: &'static str,
    },
    /// The records of reservations, which policies share.
    Reservations,
    Registry,
    /// Such as a key of another namespace whose name starts like this one's.
    Unknown,
}

impl<'a> Owner<'a> {
    /// `name` is what follows the namespace and its colon.
    fn of(name: &'a str) -> Self {
        let segments: Vec<_> = name.split(':').collect();
        match segments[..] {
            ["layouts"] => Self::Registry,
            ["rl", name, _, "o"] => Self::Policy { name, kind: "overrides" },
            ["rl", name, _, "b"] => Self::Policy { name, kind: "blocks" },
            ["rl", name, _, "r" | "c"] => Self::Policy { name, kind: "reservations" },
            ["throttled", name, _] | ["reserved", name] | ["rl", name, _, "k", _] => {
                Self::Policy { name, kind: "bookkeeping" }
            }
            ["res", _, _] | ["res", _, _, "k", _] => Self::Reservations,
            ["rl", name, _, _] => Self::Policy { name, kind: "windows" },
            ["aud", _, "offsets" | "actors" | "all", ..] => Self::Audiences { kind: "actors" },
            ["aud", _, "e", ..] => Self::Audiences { kind: "marks" },
            ["aud", _, "events" | "days"] | ["event_names"] => Self::Audiences { kind: "indexes" },
            [layout, _, ..] if layout.contains('/') => Self::Layout(layout),
            _ => Self::Unknown,
        }
    }
}
