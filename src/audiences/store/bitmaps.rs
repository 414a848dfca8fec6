//! Feeds a query its bitmaps, a bounded batch at a time.

use redis::Value;
use tokio::task::spawn_blocking;
use tokio::time::Instant;

use super::keys::{CHUNK_ACTORS, Chunk, PartitionKeys};
use crate::audiences::event::EventDay;
use crate::audiences::query::{Actors, Query};
use crate::redis::{
    Access, CallError, Cause, Channel, Namespace, Redis, Result, Unreadable, parse,
};

/// Counters wait while Redis sends a batch, and again while the serving thread receives it.
const BATCH_BYTES_MAX: u64 = 1 << 18;
/// Where bitmaps are short, their number is what takes the time.
const BATCH_KEYS_MAX: u64 = 256;

/// One key to fetch.
#[derive(Clone, Copy)]
struct Fetch {
    chunk: Chunk,
    bitmap: Bitmap,
}

#[derive(Clone, Copy)]
enum Bitmap {
    Everyone,
    /// The event-day at this index of [`Query::reads`].
    Read(usize),
}

impl Fetch {
    /// A query takes everyone's bitmap for a chunk, then its own reads, and then the next chunk.
    fn nth(index: usize, chunks: &[Chunk], keys_per_chunk: usize) -> Self {
        let bitmap = match index % keys_per_chunk {
            0 => Bitmap::Everyone,
            later => Bitmap::Read(later - 1),
        };
        Self { chunk: chunks[index / keys_per_chunk], bitmap }
    }

    fn key(self, namespace: &Namespace, reads: &[EventDay]) -> String {
        let keys = PartitionKeys::new(namespace, self.chunk.partition);
        match self.bitmap {
            Bitmap::Everyone => keys.everyone(self.chunk.number),
            Bitmap::Read(index) => keys.marks(&reads[index], self.chunk.number),
        }
    }
}

/// Hands the query back once it has seen all of `chunks`.
pub async fn feed<Q: Query>(
    redis: &Redis,
    namespace: &Namespace,
    mut query: Q,
    chunks: &[Chunk],
    deadline: Instant,
) -> Result<Q> {
    let keys_per_chunk = 1 + query.reads().len();
    let key_count = chunks.len() * keys_per_chunk;
    let keys_per_batch = keys_per_batch(chunks);
    for start in (0..key_count).step_by(keys_per_batch) {
        let end = key_count.min(start + keys_per_batch);
        let batch: Vec<_> =
            (start..end).map(|index| Fetch::nth(index, chunks, keys_per_chunk)).collect();
        let get = |fetch: &Fetch| {
            redis.command("GET", &fetch.key(namespace, query.reads())).channel(Channel::Pool)
        };
        let calls = batch.iter().map(get).collect();
        let replies = redis.run(Access::ReplicaRead, calls, deadline).await;

        // Sets are combined on another thread, so that counters are served meanwhile.
        let feeding = spawn_blocking(move || feed_batch(query, batch, replies, deadline));
        query = feeding.await.expect("combining sets does not panic")?;
    }
    Ok(query)
}

fn keys_per_batch(chunks: &[Chunk]) -> usize {
    let longest_bytes = chunks.iter().map(|chunk| chunk.actor_count.div_ceil(8)).max();
    BATCH_KEYS_MAX.min(BATCH_BYTES_MAX / longest_bytes.unwrap_or(1)) as usize
}

fn feed_batch<Q: Query>(
    mut query: Q,
    batch: Vec<Fetch>,
    replies: Vec<Result<Value, CallError>>,
    deadline: Instant,
) -> Result<Q> {
    for (fetch, reply) in batch.into_iter().zip(replies) {
        let stored: Option<Vec<u8>> = parse(reply?)?;
        if Instant::now() >= deadline {
            return Err(Cause::Timeout.into());
        }
        match fetch.bitmap {
            Bitmap::Everyone => {
                // Giving an offset sets a bit here, so a missing key is damage and not a zero.
                let stored = stored.ok_or(Unreadable::Malformed)?;
                query.begin(decode(stored)?);
            }
            Bitmap::Read(_) => query.feed(decode(stored.unwrap_or_default())?),
        }
    }
    Ok(query)
}

fn decode(mut bytes: Vec<u8>) -> Result<Actors, Unreadable> {
    if 8 * bytes.len() as u64 > CHUNK_ACTORS {
        return Err(Unreadable::Malformed);
    }
    bytes.resize(bytes.len().next_multiple_of(size_of::<usize>()), 0);
    let (words, _) = bytes.as_chunks();
    // Redis counts bits from the top of each byte, and the set from the bottom of each word.
    let blocks = words.iter().map(|&word| usize::from_be_bytes(word).reverse_bits());
    Ok(Actors::with_capacity_and_blocks(8 * bytes.len(), blocks))
}
