//! What a listing asks for, and what it returns.

use crate::domain::bounds::BATCH_ITEMS_MAX;
use crate::domain::codec::Values;
use crate::domain::id::Id;
use crate::service::error::{Result, ServiceError};
use crate::service::validate::within;
use crate::store::error::StoreError;
use crate::store::records::Finding;

const DEFAULT_LIMIT: i64 = 100;

pub struct PageRequest {
    /// From the page before.
    pub cursor: Option<String>,
    pub limit: Option<i64>,
}

pub struct Page<T> {
    pub items: Vec<T>,
    /// `None` on the last page.
    pub cursor: Option<String>,
}

pub enum Listed {
    Record {
        id: Id,
        values: Values,
    },
    /// It has no id if the damage is to a key that records share.
    Damaged {
        id: Option<Id>,
        error: ServiceError,
    },
}

impl PageRequest {
    pub(super) fn limit(&self) -> Result<usize> {
        within("limit", self.limit.unwrap_or(DEFAULT_LIMIT), 1..=BATCH_ITEMS_MAX as i64)
    }
}

impl From<Finding> for Listed {
    fn from(finding: Finding) -> Self {
        match finding {
            Finding::Values { record, values, .. } => Self::Record { id: record.id, values },
            Finding::Unreadable { record, cause, .. } => Self::Damaged {
                id: record.map(|record| record.id),
                error: StoreError::Unreadable(cause).into(),
            },
        }
    }
}
