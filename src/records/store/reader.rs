//! Reads records and their history. A read never changes a key, whatever version wrote it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use tokio::time::Instant;

use super::placement::interface::Address;
use super::{fence, placement, report};
use crate::calendar::{Day, Zone};
use crate::layouts::cells::Part;
use crate::layouts::codec::{self, Values};
use crate::layouts::layout::RecordId;
use crate::layouts::lineage::{Lineage, Retention};
use crate::layouts::registry::Registry;
use crate::redis::{Access, Context, Result, ServerTime, Unreadable, Workload, isolate_damage};

pub struct Record {
    pub exists: bool,
    pub values: Values,
}

pub struct Reader {
    context: Context,
    registry: Arc<Registry>,
}

/// What is stored at some addresses, and a lineage that knows their versions if the registry does.
pub(super) struct Fetched {
    pub lineage: Arc<Lineage>,
    /// The addresses that hold anything, with an error for a key of another type.
    stored: BTreeMap<Address, Result<Vec<u8>, Unreadable>>,
}

impl Reader {
    pub(super) fn new(context: &Context, registry: &Arc<Registry>) -> Self {
        Self { context: context.clone(), registry: Arc::clone(registry) }
    }

    /// Fails as a whole if Redis does. A record that cannot be decoded fails alone.
    pub async fn read(
        &self,
        lineage: &Arc<Lineage>,
        records: &[RecordId],
        deadline: Instant,
    ) -> Result<Vec<Result<Record>>> {
        let lineage = &mut Arc::clone(lineage);
        let (addresses, fetched) = loop {
            let (addresses, fetched) = match lineage.zone() {
                Some(zone) if lineage.latest().main_part() == Part::Slice => {
                    Box::pin(self.fetch_today(lineage, zone, records, deadline)).await?
                }
                _ => {
                    let totals = records.iter().map(|record| self.address(lineage, record, None));
                    let addresses: Vec<_> = totals.collect();
                    let fetched = self.fetch(lineage, &addresses, deadline).await?;
                    (addresses, fetched)
                }
            };
            if !self.has_moved(lineage, &addresses, deadline).await? {
                break (addresses, fetched);
            }
        };

        let layout = lineage.latest();
        let mut results = Vec::with_capacity(records.len());
        for (record, address) in records.iter().zip(addresses) {
            results.push(match fetched.decode(&address, layout.main_part(), record) {
                Ok(Some(values)) => Ok(Record { exists: true, values }),
                Ok(None) => Ok(Record { exists: false, values: fetched.zeros() }),
                Err(cause) => Err(report::unreadable(lineage, record, &cause)),
            });
        }
        Ok(results)
    }

    /// Fetches today's slice of each record, and returns its address too. The servers are asked for
    /// the time alongside, and if one of them has another day, the slices are fetched again.
    async fn fetch_today(
        &self,
        lineage: &Arc<Lineage>,
        zone: &Zone,
        records: &[RecordId],
        deadline: Instant,
    ) -> Result<(Vec<Address>, Fetched)> {
        let Context { redis, clock, .. } = &self.context;
        let mut days = vec![zone.day_of(clock.now()); records.len()];
        loop {
            let slice = |(record, &day)| self.address(lineage, record, Some(day));
            let addresses: Vec<_> = records.iter().zip(&days).map(slice).collect();
            let slots: Vec<_> = addresses.iter().map(|address| redis.slot(&address.key)).collect();
            let (fetched, readings) = tokio::join!(
                biased;
                self.fetch(lineage, &addresses, deadline),
                ServerTime::of_each(redis, &slots, Access::ReplicaRead, deadline),
            );
            let fetched = fetched?;
            let confirmed: Vec<_> = readings?.iter().map(|now| zone.day_of(now.time)).collect();
            if confirmed == days {
                return Ok((addresses, fetched));
            }
            days = confirmed;
        }
    }

    /// The time, by the server that holds the record.
    pub async fn time(
        &self,
        lineage: &Lineage,
        record: &RecordId,
        deadline: Instant,
    ) -> Result<ServerTime> {
        let Context { redis, namespace, .. } = &self.context;
        let _admission = redis.admit(Workload::BulkReads, 1)?;
        let slot = redis.slot(placement::record_keys(namespace, lineage.latest(), record).total());
        Ok(ServerTime::of(redis, slot, Access::ReplicaRead, deadline).await?)
    }

    /// Each day's values, or `None` for a day of which nothing is known any more. `now` comes from
    /// [`Self::time`].
    pub async fn history(
        &self,
        lineage: &Arc<Lineage>,
        record: &RecordId,
        days: &[Day],
        now: ServerTime,
        deadline: Instant,
    ) -> Result<Vec<Option<Values>>> {
        let Some(zone) = lineage.zone() else { return Ok(vec![None; days.len()]) };
        let today = zone.day_of(now.time);
        let is_kept = |day| lineage.retention(day, today) != Retention::Gone;
        // An event may be reported a little early, so tomorrow can have a slice.
        let may_have_slice = |day: &&Day| is_kept(**day) && **day <= today + 1;
        let mut placed = Arc::clone(lineage);
        let (slice, fetched) = loop {
            let keys = placement::record_keys(&self.context.namespace, placed.latest(), record);
            let container = placement::of(placed.latest()).container();
            let slice = move |day| container.address(keys.slice(day), record);
            let addresses: Vec<_> =
                days.iter().filter(may_have_slice).map(|&day| slice(day)).collect();
            let fetched = self.fetch(&placed, &addresses, deadline).await?;
            if !self.has_moved(&mut placed, &addresses, deadline).await? {
                break (slice, fetched);
            }
        };
        // A slice that expired at midnight during the read must not pass for a quiet day.
        let today_after = zone.day_of(now.now_at_most());

        let mut history = Vec::with_capacity(days.len());
        for &day in days {
            let retention = fetched.lineage.retention(day, today_after);
            if retention == Retention::Gone || !is_kept(day) {
                history.push(None);
                continue;
            }
            history.push(match fetched.decode(&slice(day), Part::Slice, record) {
                Ok(None) if retention == Retention::Kept => Some(fetched.zeros()),
                Ok(values) => values,
                Err(cause) => return Err(report::unreadable(lineage, record, &cause)),
            });
        }
        Ok(history)
    }

    /// Whether `addresses` were no longer where the records are. If so, it renews `lineage`.
    async fn has_moved(
        &self,
        lineage: &mut Arc<Lineage>,
        addresses: &[Address],
        deadline: Instant,
    ) -> Result<bool> {
        let Some(first) = addresses.first() else { return Ok(false) };
        let read = (self.context.redis.slot(&first.key), access(lineage));
        fence::has_moved(&self.context, &self.registry, lineage, read, deadline).await
    }

    fn address(&self, lineage: &Lineage, record: &RecordId, day: Option<Day>) -> Address {
        placement::address(&self.context.namespace, lineage.latest(), record, day)
    }

    /// Records can share an address, which is then fetched once.
    pub(super) async fn fetch(
        &self,
        lineage: &Arc<Lineage>,
        addresses: &[Address],
        deadline: Instant,
    ) -> Result<Fetched> {
        let redis = &self.context.redis;
        let addresses: BTreeSet<_> = addresses.iter().collect();
        let workload = workload(lineage, addresses.len());
        let _admission = redis.admit(workload, addresses.len())?;
        let access = access(lineage);
        let calls = addresses
            .iter()
            .map(|address| address.ask(redis, access).channel(workload.read_channel()));
        let replies = redis.run(access, calls.collect(), deadline).await;

        let mut stored = BTreeMap::new();
        for (address, reply) in addresses.into_iter().zip(replies) {
            let bytes = reply.map_err(Into::into).and_then(|reply| address.read(reply));
            if let Some(bytes) = isolate_damage(bytes)?.transpose() {
                stored.insert(address.clone(), bytes);
            }
        }
        let mut fetched = Fetched { lineage: Arc::clone(lineage), stored };
        if fetched.has_unknown_version() {
            fetched.lineage = self.registry.renew(lineage, deadline).await?;
        }
        Ok(fetched)
    }
}

/// A revoked permission must not linger on a copy.
fn access(lineage: &Lineage) -> Access {
    if lineage.latest().definition.mask { Access::Read } else { Access::ReplicaRead }
}

fn workload(lineage: &Lineage, keys: usize) -> Workload {
    if keys == 1 && lineage.latest().definition.mask {
        Workload::Checks
    } else {
        Workload::reading(keys)
    }
}

impl Fetched {
    /// Reads one part of `record`, if that exists.
    pub fn decode(
        &self,
        address: &Address,
        part: Part,
        record: &RecordId,
    ) -> Result<Option<Values>, Unreadable> {
        match self.stored.get(address) {
            Some(Ok(stored)) => {
                placement::of(self.lineage.latest()).decode(&self.lineage, part, stored, record)
            }
            Some(Err(cause)) => Err(cause.clone()),
            None => Ok(None),
        }
    }

    pub fn is_of_another_type(&self, address: &Address) -> bool {
        self.stored.get(address).is_some_and(Result::is_err)
    }

    fn zeros(&self) -> Values {
        Values::zeros(self.lineage.latest())
    }

    fn has_unknown_version(&self) -> bool {
        self.stored.values().flatten().any(|stored| {
            let version = codec::split_fingerprint(&self.lineage, stored);
            matches!(version, Err(Unreadable::UnknownFingerprint(_)))
        })
    }
}
