//! Memberships, for the commands that work on all of an actor's.

use tokio::time::Instant;

use super::Records;
use crate::domain::id::Id;
use crate::domain::layout::{Element, Layout, RecordId};
use crate::store::error::Result;
use crate::store::link::Access;
use crate::store::scripts::RECORD_DISOWN;

impl Records {
    /// Removes an actor whose memberships are all of dropped fields, and so count in no value.
    /// Does nothing if they are no longer exactly `dropped`.
    pub async fn disown(
        &self,
        layout: &Layout,
        record: &RecordId,
        actor: &Id,
        dropped: &[Element],
        deadline: Instant,
    ) -> Result<()> {
        let entries: Vec<u8> =
            dropped.iter().flat_map(|&element| u32::from(element).to_be_bytes()).collect();
        let key = self.keys.record(layout.name(), record).actors();
        let call = self.link.script(&RECORD_DISOWN, &[key]).arg(actor.as_str()).arg(entries);
        self.link.call(Access::Write, call, deadline).await.map(drop)
    }
}
