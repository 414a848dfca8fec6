//! The bounds on what a caller or a file may ask for, and the allowances for clocks that differ.

use std::time::Duration;

/// An id is part of each of its keys, and key bytes are Redis memory.
pub const ID_BYTES_MAX: usize = 200;

/// Names become keys, metric labels and header values.
pub const NAME_BYTES_MAX: usize = 64;

/// This leaves room for a UUID behind any reasonable prefix. Only its hash is stored.
pub const IDEMPOTENCY_KEY_BYTES_MAX: usize = 255;

/// This is the longest calendar month, so that a key can cover a whole billing period.
pub const IDEMPOTENCY_SECONDS_MAX: u32 = 31 * 86_400;

/// This holds a full batch of updates with the longest ids.
pub const BODY_BYTES_MAX: usize = 1 << 20;

/// A batch has to finish within one request's deadline.
pub const BATCH_ITEMS_MAX: usize = 1_000;

/// This holds a full batch of the widest masks, and takes 8 MiB as numbers.
pub const REPLY_VALUES_MAX: usize = 1 << 20;

/// A write is one script, during which Redis serves nobody else. Changes and expectations both count,
/// and this is enough to set every byte of the largest record.
pub const WRITE_VALUES_MAX: usize = RECORD_BYTES_MAX;

/// This gives each update of a full batch 64 changes and expectations.
pub const BATCH_VALUES_MAX: usize = 64 * BATCH_ITEMS_MAX;

/// A reply up to this size is built in well under a millisecond, and its connection bounds its memory.
pub const SMALL_REPLY_BYTES_MAX: usize = 128 << 10;

/// The larger replies of one kind share this much memory, whether or not their callers read them.
pub const REPLY_BUDGET_BYTES: usize = 64 << 20;

/// All the checks of a request are decided in one script, which cannot be split.
pub const CHECKS_MAX: usize = 16;

/// Each window is one more key to read and write on every hit.
pub const WINDOWS_MAX: usize = 8;

/// This is the longest calendar month.
pub const WINDOW_SECONDS_MAX: u32 = 31 * 86_400;

/// An Envoy limit with a `unit_multiplier` slides, and this keeps its arithmetic exact in a script.
pub const MULTIPLIED_SECONDS_MAX: u32 = 3_650 * 86_400;

/// This is three years of months. They share a key with the open period, which every hit rewrites.
pub const KEPT_PERIODS_MAX: u8 = 36;

/// They can all go in one script call, during which Redis serves nobody else.
pub const DESCRIPTORS_MAX: usize = 256;

/// A rule is as deep as its descriptor, and real rules have a handful of levels.
pub const DESCRIPTOR_ENTRIES_MAX: usize = 64;

/// A script counts in doubles, which hold every integer up to this one.
pub const USAGE_MAX: u64 = (1 << 53) - 1;

/// A crashed caller holds its slots this long at most.
pub const RESERVATION_SECONDS_MAX: u32 = 86_400;

/// For one id under one policy. A reservation may cost nothing, so no limit keeps it from filling Redis.
pub const OPEN_RESERVATIONS_MAX: u32 = 10_000;

/// An operator needs examples of who is refused, not a full list.
pub const THROTTLED_PER_POLICY_MAX: usize = 100;

/// Each day is a key, and deleting a record names them all in one call.
pub const DAYS_MAX: u16 = 1_000;

/// A write reads its whole record.
pub const RECORD_BYTES_MAX: usize = 4_096;

/// This keeps a mask within 128 bytes.
pub const FLAGS_MAX: usize = 1_024;

/// A page is read and upgraded whole.
pub const PAGE_RECORDS_MAX: usize = 128;

/// Large records gain little from sharing a key, so their pages stay short.
pub const PAGE_BYTES_MAX: usize = 8_192;

/// An operator needs examples of what hit a cap, not a full list.
pub const CAPPED_PER_FIELD_MAX: usize = 100;

/// Each ranked value has a list for its total, and one for every day that is kept.
pub const RANKED_VALUES_MAX: usize = 64;

/// A vote names every other value of its choice to the script.
pub const CHOICE_VALUES_MAX: usize = 256;

/// Deleting a record names up to 260 keys for each.
pub const ONCE_FIELDS_MAX: usize = 8;

/// This is the longest calendar month. Each viewer is remembered for up to twice as long.
pub const ONCE_SECONDS_MAX: u32 = 31 * 86_400;

/// Each parent is one more write for every change of a child.
pub const PARENTS_MAX: usize = 8;

/// A longer list would take Redis several milliseconds to send.
pub const RANKING_CANDIDATES_MAX: u16 = 4_000;

/// This is a tenth of the default candidates, so that the last record is far above those left out.
pub const TOP_RECORDS_MAX: usize = 100;

/// This is the longest calendar month. Each day adds a list, and a read for every candidate.
pub const TOP_DAYS_MAX: u16 = 31;

/// At about 200 bytes a record, a feed of this length takes 20 GB of one server.
pub const FEED_RECORDS_MAX: u32 = 100_000_000;

/// Proxies commonly close a request that has been silent for a minute.
pub const FEED_WAIT_SECONDS_MAX: u8 = 30;

/// Each is woken by a change and then reads the feed, and all must be done within two seconds.
pub const FEED_READERS_MAX: usize = 1_000;

/// Each day of each record is one command for Redis.
pub const HISTORY_SLICES_MAX: usize = 100_000;

/// Each event takes keys in every partition, for every day on which it is marked.
pub const EVENT_NAMES_MAX: usize = 10_000;

/// An ordered funnel holds a set of actors for each step.
pub const ORDERED_STEPS_MAX: usize = 100;

/// Evaluating an expression holds two sets for each level.
pub const EXPRESSION_LEVELS_MAX: usize = 16;

/// Each event-day of a query is one key to fetch from every chunk of every partition.
pub const EVENT_DAYS_MAX: usize = 5_000;

/// Each operand reads at least one event-day, so a longer list need not be parsed.
pub const OPERANDS_MAX: usize = EVENT_DAYS_MAX;

/// Each actor of a page is one look-up in a dictionary.
pub const LIST_PAGE_ACTORS_MAX: usize = 1_000;

/// A query holds a connection, a thread and, for the longest retention, 32 MiB of cohorts.
pub const QUERIES_RUNNING_MAX: usize = 4;

/// With a longer queue, the last queries would time out before they could start.
pub const QUERIES_WAITING_MAX: usize = 128;

/// A caller's clock may run this far ahead of Redis's.
pub const EVENT_LEAD_MAX: Duration = Duration::from_secs(300);

/// Every instance that can reach Redis knows of a registry change within this time.
pub const REGISTRY_LAG_MAX: Duration = Duration::from_secs(2);

/// A top list or a feed may lack the writes of this long before the request, and no earlier one.
pub const JOURNAL_LAG_MAX: Duration = Duration::from_secs(2);

/// How long a slice outlives its last readable moment. A script that began before midnight, or a
/// replica or new primary whose clock is behind, must not find a day's count gone and start again.
pub const SLICE_GRACE_SECONDS: i64 = 60;
