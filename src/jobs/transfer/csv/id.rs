//! Ids in cells. A `'` in front says that the rest is the id, exactly.

use std::borrow::Cow;

use crate::jobs::transfer::rules::quote;

/// What spreadsheets call the row of sums that they put below a table.
const SUM_LABELS: [&str; 7] =
    ["Total", "Totals", "TOTAL", "Grand Total", "Grand total", "Subtotal", "Sum"];

pub fn to_cell(id: &str) -> Cow<'_, str> {
    let guarded = id.starts_with(['=', '+', '-', '@', '\'']) || doubt(id).is_some();
    let text: Cow<str> = if guarded { format!("'{id}").into() } else { id.into() };
    // Where spreadsheets split at `;`, the rest of an unquoted id could become a formula.
    if text.contains([',', ';', '"']) {
        format!("\"{}\"", text.replace('"', "\"\"")).into()
    } else {
        text
    }
}

pub fn from_cell(cell: &str) -> Result<&str, String> {
    match (cell.strip_prefix('\''), doubt(cell)) {
        (Some(exact), _) => Ok(exact),
        (None, None) => Ok(cell),
        (None, Some(doubt)) => Err(format!(
            "the id {} {doubt}; correct it, or put ' before it if it is right",
            quote(cell)
        )),
    }
}

/// Why `text` may be a spreadsheet's doing, and not an id.
fn doubt(text: &str) -> Option<&'static str> {
    if text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}') != text {
        Some("has space around it")
    } else if is_formatted_number(text) {
        Some("looks like a number that a spreadsheet has reformatted")
    } else if SUM_LABELS.contains(&text) {
        Some("looks like the label of a row of sums")
    } else {
        None
    }
}

/// `1.2E+17`, `1234.0` or `1,234`, but not the hexadecimal `12e45` or the address `10.100.200.100`.
fn is_formatted_number(text: &str) -> bool {
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let decimal = |text: &str, fits: fn(&str) -> bool| {
        text.split_once(['.', ',']).is_some_and(|(a, b)| digits(a) && digits(b) && fits(b))
    };
    let scientific = text.split_once(['E', 'e']).is_some_and(|(mantissa, exponent)| {
        let unsigned = exponent.strip_prefix('+');
        digits(unsigned.unwrap_or(exponent))
            && (decimal(mantissa, |_| true) || (digits(mantissa) && unsigned.is_some()))
    });
    let separators = [',', '\u{a0}', '\u{202f}'];
    let grouped = text.split_once(separators).is_some_and(|(first, rest)| {
        digits(first)
            && first.len() <= 3
            && rest.split(separators).all(|group| digits(group) && group.len() == 3)
    });
    scientific || grouped || decimal(text, |fraction| fraction.bytes().all(|byte| byte == b'0'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ids_that_look_altered_are_doubted() {
        for id in ["1.2E+17", "1,2E+17", "1E+17", "1.2e17", "1234.0", "1,234,567", " 7", "7 "] {
            assert!(from_cell(id).is_err(), "{id}");
        }
        for id in ["12e45", "10.100.200.100", "1.5", "007", "a b", "E+17", "1,2"] {
            assert_eq!(from_cell(id), Ok(id));
        }
    }
}
