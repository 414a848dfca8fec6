//! A policy's `windows`.

use serde::Deserialize;
use toml::Spanned;

use crate::config::source::InvalidSetting;
use crate::domain::bounds::{WINDOW_SECONDS_MAX, WINDOWS_MAX};
use crate::domain::limits::{Period, Span, Window};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct WindowEntry {
    limit: u64,
    seconds: Option<u32>,
    period: Option<Period>,
}

pub fn validate(list: &Spanned<Vec<Spanned<WindowEntry>>>) -> Result<Vec<Window>, InvalidSetting> {
    let entries = list.get_ref();
    if !(1..=WINDOWS_MAX).contains(&entries.len()) {
        return Err(InvalidSetting::at(list, format!("it needs 1 to {WINDOWS_MAX} windows")));
    }
    let mut windows = Vec::new();
    for entry in entries {
        let window = entry.get_ref().window(&windows);
        windows.push(window.map_err(|cause| InvalidSetting::at(entry, cause))?);
    }
    Ok(windows)
}

impl WindowEntry {
    fn window(&self, earlier: &[Window]) -> Result<Window, String> {
        let limit = self.limit;
        let (span, length) = match (self.seconds, self.period) {
            (Some(seconds @ 1..=WINDOW_SECONDS_MAX), None) => {
                (Span::Sliding { seconds }, format!("{seconds} seconds"))
            }
            (Some(seconds), None) => {
                return Err(format!(
                    "`seconds` is 1 to {WINDOW_SECONDS_MAX} (31 days), not {seconds}"
                ));
            }
            (None, Some(period)) => (Span::Calendar(period), format!("a {}", period.as_str())),
            _ => return Err("a window has either `seconds` or `period`".into()),
        };
        if earlier.iter().any(|window| window.span == span) {
            return Err(format!("it has two windows of {length}"));
        }
        let max = span.limit_max();
        if limit > max {
            return Err(format!("the `limit` of a window of {length} is 0 to {max}, not {limit}"));
        }
        Ok(Window { limit, span })
    }
}
