//! What is stored in Redis, and the arguments and replies of the scripts in `lua/`.
//!
//! | Module | Job |
//! |---|---|
//! | `records`, `limits`, `audiences` | The three kinds of data |
//! | `rankings` | The candidates for the highest values of ranked fields |
//! | `registry` | The registered layouts |
//! | `capped` | The latest records to hit a cap |
//! | `imports` | An import's checkpoints, and another program's Redis as its source |
//! | `memory` | How much memory the keys take |
//! | `keys` | Spells every key |
//! | `today` | Has a script confirm the day that its call was prepared on |
//! | `query_queue`, `pace` | Bound how many long reads run at once, and their time |
//! | `scripts` | Embeds the Lua |
//! | `context` | The Redis client, the keys and the clock, which every part holds |
//! | `error` | The store's faults, each of which says whether the write happened |

pub mod audiences;
pub mod capped;
mod context;
pub mod error;
pub mod imports;
pub mod keys;
pub mod limits;
mod memory;
pub mod pace;
pub mod query_queue;
pub mod rankings;
pub mod records;
pub mod registry;
mod scripts;
mod today;

use std::sync::Arc;

use tokio::time::Instant;

use self::audiences::Audiences;
use self::capped::Capped;
use self::context::Context;
use self::error::Result;
use self::imports::Checkpoints;
use self::keys::Keys;
use self::limits::Limits;
use self::memory::Memory;
use self::rankings::{Backlog, Rankings};
use self::records::Records;
use self::registry::Registry;
use crate::clock::Clock;
use crate::redis::{Access, Redis, ServerTime};

pub struct Store {
    pub clock: Clock,
    pub redis: Arc<Redis>,
    pub registry: Arc<Registry>,
    pub records: Records,
    pub rankings: Arc<Rankings>,
    pub limits: Limits,
    pub audiences: Audiences,
    pub capped: Arc<Capped>,
    pub import_checkpoints: Checkpoints,
    pub memory: Memory,
    keys: Keys,
}

impl Store {
    /// Connects lazily, so it succeeds while Redis is down. Each ranking keeps `candidates` records.
    pub fn new(redis: Arc<Redis>, keys: Keys, clock: Clock, candidates: usize) -> Self {
        let context = Context { redis, keys, clock };
        let registry = Arc::new(Registry::new(&context));
        let capped = Arc::new(Capped::new(&context));
        let backlog = Arc::new(Backlog::new(candidates));
        Self {
            records: Records::new(&context, &registry, &capped, &backlog),
            rankings: Rankings::start(&context, &registry, backlog),
            limits: Limits::new(&context),
            audiences: Audiences::new(&context),
            import_checkpoints: Checkpoints::new(&context),
            memory: Memory::new(&context),
            registry,
            capped,
            clock: context.clock,
            redis: context.redis,
            keys: context.keys,
        }
    }

    pub fn namespace(&self) -> &str {
        self.keys.namespace()
    }

    /// Sets the clock by the primary that holds the registry, without which nothing is served.
    pub async fn set_clock(&self, deadline: Instant) -> Result<()> {
        let slot = self.redis.slot(&self.keys.registry());
        let reading = ServerTime::of(&self.redis, slot, Access::Read, deadline).await?;
        self.clock.set(reading.time);
        Ok(())
    }
}
