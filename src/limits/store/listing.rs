//! Walks some of the limiters' keys, a page at a time.

use tokio::time::Instant;

use crate::deadline::Pace;
use crate::redis::{Context, Result, Scan, ScanPosition};

/// A page ends once it has this many rows, or after this many steps of the scan.
const PAGE_ROWS: usize = 100;
const SCAN_STEPS_MAX: usize = 64;

pub struct ScanPage<T> {
    pub rows: Vec<T>,
    /// `None` after the last page.
    pub next: Option<ScanPosition>,
}

/// Goes on from `start`. `read` makes rows of the names of some keys that match `pattern`.
pub async fn scan_page<T, F: Future<Output = Result<Vec<T>>>>(
    context: &Context,
    pattern: String,
    start: Option<ScanPosition>,
    pace: Pace,
    read: impl Fn(Vec<String>, Instant) -> F,
) -> Result<ScanPage<T>> {
    let mut scan = Scan::start(&context.redis, pattern, pace.next_deadline()).await?;
    if let Some(start) = start {
        scan.resume(&start);
    }
    let mut rows = Vec::new();
    for _ in 0..SCAN_STEPS_MAX {
        if rows.len() >= PAGE_ROWS && !scan.is_at_end() {
            break;
        }
        let Some(found) = scan.next(pace.next_deadline()).await? else {
            return Ok(ScanPage { rows, next: None });
        };
        let names = found.into_iter().filter_map(|name| String::from_utf8(name).ok());
        rows.extend(read(names.collect(), pace.next_deadline()).await?);
    }
    Ok(ScanPage { rows, next: Some(scan.position()) })
}
