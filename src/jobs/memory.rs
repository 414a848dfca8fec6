//! Asks Redis how much memory the keys of the namespace take, and tells what each key belongs to.

use tokio::time::Instant;

use crate::redis::{Access, Context, Result, Scan, isolate_damage, parse};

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

    /// How many records each bucket has. A key of another type has none.
    pub async fn records_in(&self, buckets: &[&str], deadline: Instant) -> Result<Vec<u64>> {
        let redis = &self.context.redis;
        let calls = buckets.iter().map(|key| redis.command("HLEN", key)).collect();
        let mut counts = Vec::with_capacity(buckets.len());
        for reply in redis.run(Access::Read, calls, deadline).await {
            let fields: u64 = isolate_damage(reply)?.map_or(Ok(0), parse)?;
            // One field is the header.
            counts.push(fields.saturating_sub(1));
        }
        Ok(counts)
    }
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
            ["throttled", name, _] | ["reserved", name] => {
                Self::Policy { name, kind: "bookkeeping" }
            }
            ["res", _, _] => Self::Reservations,
            ["rl", name, _, _] => Self::Policy { name, kind: "windows" },
            ["aud", _, "offsets" | "actors" | "all", ..] => Self::Audiences { kind: "actors" },
            ["aud", _, "e", ..] => Self::Audiences { kind: "marks" },
            ["aud", _, "events" | "days"] => Self::Audiences { kind: "indexes" },
            [layout, _, ..] if layout.contains('/') => Self::Layout(layout),
            _ => Self::Unknown,
        }
    }
}
