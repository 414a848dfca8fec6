//! Bounds how many event names are in use.
//!
//! The partitions are in different slots, so one list beside them has a place for each name. An instance
//! asks for a name's place once a day, before it sets the marks.

use std::collections::{BTreeMap, HashMap};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

use super::keys::{Partition, PartitionKeys, event_names};
use crate::bounds::EVENT_NAMES_MAX;
use crate::redis::{Access, Call, Context, Result, Script, parse, script};

static AUDIENCE_NAME_EVENTS: LazyLock<Script> = script!("audiences/name_events");

/// Event names, each with the Unix seconds when its marks expire.
pub type Expiries<'a> = BTreeMap<&'a str, i64>;

pub struct EventNames {
    context: Context,
    /// The names that are known to have a place, and until when.
    placed: Mutex<HashMap<String, i64>>,
}

impl EventNames {
    pub(super) fn new(context: &Context) -> Self {
        Self { context: context.clone(), placed: Mutex::default() }
    }

    /// Takes a place for each name, or returns one for which there is none.
    pub async fn place(
        &self,
        mut names: Expiries<'_>,
        deadline: Instant,
    ) -> Result<Option<String>> {
        {
            let placed = self.placed();
            names.retain(|&name, expiry| placed.get(name).is_none_or(|until| until < expiry));
        }
        if names.is_empty() {
            return Ok(None);
        }
        let mut wanted = names.clone();
        loop {
            let unplaced = self.ask(&wanted, deadline).await?;
            if unplaced.is_empty() {
                break;
            }
            // Marks that are older than the list have names without a place. Those stay usable.
            let marked = self.marked_among(&unplaced, deadline).await?;
            if marked.is_empty() {
                return Ok(unplaced.into_iter().next());
            }
            wanted.retain(|name, _| !marked.contains(name));
        }

        let mut placed = self.placed();
        if placed.len() > 2 * EVENT_NAMES_MAX {
            placed.clear();
        }
        placed.extend(names.into_iter().map(|(name, expiry)| (name.to_owned(), expiry)));
        Ok(None)
    }

    /// Returns the names that have no place. If there are any, no place was taken.
    async fn ask(&self, names: &Expiries<'_>, deadline: Instant) -> Result<Vec<String>> {
        let Context { redis, namespace, .. } = &self.context;
        let call = redis.script(&AUDIENCE_NAME_EVENTS, &[event_names(namespace)]);
        let call = call.arg(EVENT_NAMES_MAX).arg(names);
        let (word, listed): (String, Vec<String>) =
            redis.query(Access::RepeatableWrite, call, deadline).await?;
        if word == "full" {
            return Ok(listed);
        }
        if !listed.is_empty() {
            // A name that a failure leaves in a partition takes a few bytes, and harms nothing.
            let calls = self.for_each_partition("SREM", &listed);
            redis.run(Access::RepeatableWrite, calls, deadline).await;
        }
        Ok(Vec::new())
    }

    async fn marked_among<'a>(
        &self,
        names: &'a [String],
        deadline: Instant,
    ) -> Result<Vec<&'a str>> {
        let calls = self.for_each_partition("SMISMEMBER", names);
        let mut marked = Vec::new();
        for reply in self.context.redis.run(Access::Read, calls, deadline).await {
            let answers = names.iter().zip(parse::<Vec<bool>>(reply?)?);
            marked
                .extend(answers.filter(|(_, is_marked)| *is_marked).map(|(name, _)| name.as_str()));
        }
        Ok(marked)
    }

    fn for_each_partition(&self, command: &'static str, names: &[String]) -> Vec<Call> {
        let Context { redis, namespace, .. } = &self.context;
        let keys =
            Partition::all().map(|partition| PartitionKeys::new(namespace, partition).events());
        keys.map(|key| redis.command(command, &key).arg(names)).collect()
    }

    fn placed(&self) -> MutexGuard<'_, HashMap<String, i64>> {
        self.placed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
