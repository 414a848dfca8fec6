//! Answers queries, and names the actors of an audience.

use tokio::time::Instant;

use super::bitmaps;
use super::inventory::{Inventory, latest_time};
use super::keys::{Chunk, PartitionKeys, Position};
use crate::audiences::days::{Calendar, OutsideRetention};
use crate::audiences::event::Event;
use crate::audiences::funnel::Funnel;
use crate::audiences::query::Query;
use crate::bounds::LIST_PAGE_ACTORS_MAX;
use crate::budget::{Permit, QueryQueue};
use crate::redis::{Access, Cause, Channel, Context, Result, ServerTime, Unreadable, parse};

pub struct Answer<T> {
    pub found: T,
    /// The query's events that were never marked.
    pub unseen: Vec<Event>,
}

pub struct ListedActors {
    pub actors: Vec<String>,
    /// Where the next page starts, if there is one.
    pub next: Option<Position>,
}

/// A query counts as running for as long as it holds one of these.
pub struct RunningQuery {
    /// Redis's time, which decides what today is and which days are kept.
    pub now: ServerTime,
    deadline: Instant,
    _permit: Permit,
}

pub struct QueryRunner {
    context: Context,
    queue: QueryQueue,
}

impl QueryRunner {
    pub(super) fn new(context: &Context) -> Self {
        Self { context: context.clone(), queue: QueryQueue::new() }
    }

    /// Waits for a place among the running queries.
    pub async fn start(&self, deadline: Instant) -> Result<RunningQuery> {
        let permit = self.queue.admit(deadline).await.ok_or(Cause::Overloaded)?;
        let now = latest_time(&self.context, Access::ReplicaRead, deadline).await?;
        Ok(RunningQuery { now, deadline, _permit: permit })
    }

    /// Feeds the query every chunk of the bitmaps that it reads, and hands it back.
    pub async fn run<Q: Query>(
        &self,
        calendar: &Calendar,
        query: Q,
        running: RunningQuery,
    ) -> Result<Result<Answer<Q>, OutsideRetention>> {
        let RunningQuery { now, deadline, _permit } = running;
        let inventory =
            Inventory::read(&self.context.redis, &self.context.namespace, query.reads(), deadline)
                .await?;
        if let Err(outside) = inventory.check_days(calendar, now.now_at_most()) {
            return Ok(Err(outside));
        }
        let query = bitmaps::feed(
            &self.context.redis,
            &self.context.namespace,
            query,
            &inventory.chunks,
            deadline,
        )
        .await?;
        Ok(Self::answer(calendar, inventory, query, now))
    }

    /// Names one page of the actors who are in every step of the funnel, from `start` on.
    pub async fn list(
        &self,
        calendar: &Calendar,
        funnel: Funnel,
        start: Option<Position>,
        running: RunningQuery,
    ) -> Result<Result<Answer<ListedActors>, OutsideRetention>> {
        let RunningQuery { now, deadline, _permit } = running;
        let inventory =
            Inventory::read(&self.context.redis, &self.context.namespace, funnel.reads(), deadline)
                .await?;
        if let Err(outside) = inventory.check_days(calendar, now.now_at_most()) {
            return Ok(Err(outside));
        }
        let page = self.read_page(funnel, &inventory.chunks, start, deadline).await?;
        Ok(Self::answer(calendar, inventory, page, now))
    }

    /// Checks the days once more, because a bitmap that expired while the query ran would look like
    /// a day without marks.
    fn answer<T>(
        calendar: &Calendar,
        inventory: Inventory,
        found: T,
        now: ServerTime,
    ) -> Result<Answer<T>, OutsideRetention> {
        inventory.check_days(calendar, now.now_at_most())?;
        Ok(Answer { found, unseen: inventory.unseen })
    }

    async fn read_page(
        &self,
        mut funnel: Funnel,
        chunks: &[Chunk],
        start: Option<Position>,
        deadline: Instant,
    ) -> Result<ListedActors> {
        let mut positions = Vec::new();
        let mut next = None;
        for &chunk in chunks {
            if start.is_some_and(|start| chunk.end() <= start) {
                continue;
            }
            funnel = bitmaps::feed(
                &self.context.redis,
                &self.context.namespace,
                funnel,
                &[chunk],
                deadline,
            )
            .await?;
            for bit in funnel.remaining().ones() {
                let position = chunk.position(bit as u64);
                if start.is_some_and(|start| position < start) {
                    continue;
                }
                if positions.len() == LIST_PAGE_ACTORS_MAX {
                    next = Some(position);
                    break;
                }
                positions.push(position);
            }
            if next.is_some() {
                break;
            }
        }
        let actors = self.actors_at(&positions, deadline).await?;
        Ok(ListedActors { actors, next })
    }

    async fn actors_at(&self, positions: &[Position], deadline: Instant) -> Result<Vec<String>> {
        let mut calls = Vec::with_capacity(positions.len());
        for position in positions {
            let key = PartitionKeys::new(&self.context.namespace, position.partition).actors();
            calls.push(
                self.context
                    .redis
                    .command("LINDEX", &key)
                    .arg(position.offset)
                    .channel(Channel::Pool),
            );
        }
        let mut actors = Vec::with_capacity(positions.len());
        for reply in self.context.redis.run(Access::ReplicaRead, calls, deadline).await {
            let actor = parse::<Option<String>>(reply?)?.ok_or(Unreadable::Malformed)?;
            // An empty entry is an actor who was erased after the bitmaps were read.
            if !actor.is_empty() {
                actors.push(actor);
            }
        }
        Ok(actors)
    }
}
