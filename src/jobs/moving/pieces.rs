//! The parts of records that a move carries, in a form that suits every placement.

use crate::calendar::Day;
use crate::layouts::actor_list::Actor;
use crate::layouts::codec::Values;
use crate::layouts::layout::RecordId;
use crate::records::store::keys::Annex;

pub struct Piece {
    pub record: RecordId,
    pub content: Content,
}

/// A `None` is for something that is gone. Times are Unix milliseconds.
pub enum Content {
    /// The slice of a day, or else the total.
    Part(Option<Day>, Option<Values>),
    /// Each with all of their memberships, which may be none.
    Actors(Vec<Actor>),
    /// The chunks of a record's actors, which every placement can take as they are.
    List(Vec<Vec<u8>>),
    Annex(Annex, Option<Vec<u8>>),
    Marker {
        suffix: String,
        value: Option<Vec<u8>>,
        expires_at: Option<i64>,
    },
    Viewers {
        suffix: String,
        fields: Vec<(Vec<u8>, Vec<u8>)>,
        expires_at: Option<i64>,
    },
    /// The record has been deleted, so its actors and viewers start afresh.
    Cleared,
}

/// Takes what is read of a layout, from several readers at a time.
pub trait Sink {
    async fn take(&self, pieces: Vec<Piece>) -> anyhow::Result<()>;
}
