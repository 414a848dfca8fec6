//! Keeps spreadsheets from altering ids, and recognizes an id that one has replaced with an error value.
//!
//! A `'` in front says that the rest is the id, exactly.

use std::borrow::Cow;

use crate::jobs::rows::validator::quote;

/// Spreadsheets give these names to the row of sums that they put below a table.
const SUM_LABELS: [&str; 7] =
    ["Total", "Totals", "TOTAL", "Grand Total", "Grand total", "Subtotal", "Sum"];
/// A spreadsheet takes a cell that starts with one of these as a formula.
const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];
const DECIMAL_MARKS: [char; 2] = ['.', ','];
/// These are the comma, the no-break space and the narrow no-break space.
const THOUSANDS_SEPARATORS: [char; 3] = [',', '\u{a0}', '\u{202f}'];
/// A spreadsheet's error values. They match in any case, since a whole column may have been lowered.
const ENGLISH_ERRORS: [&str; 9] =
    ["#NAME?", "#N/A", "#REF!", "#VALUE!", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#ERROR!"];
/// These lack the `!` or `?` that tells the others from a hashtag. Most are translations of `#N/A`.
const UNPUNCTUATED_ERRORS: [&str; 12] = [
    "#GETTING_DATA",
    "#NV",
    "#N/V",
    "#N/D",
    "#N/B",
    "#I/T",
    "#YOK",
    "#HIÁNYZIK",
    "#NEDOSTUPNÝ",
    "#NENÍ_K_DISPOZICI",
    "#Н/Д",
    "#Δ/Υ",
];
/// LibreOffice writes one of these, a colon, and a number.
const NUMBERED_ERROR_PREFIXES: [&str; 7] =
    ["Err", "Erro", "Errore", "Fehler", "Fout", "Błąd", "Ошибка"];

pub fn to_cell(id: &str) -> Cow<'_, str> {
    let needs_apostrophe =
        id.starts_with(FORMULA_STARTS) || id.starts_with('\'') || Alteration::of(id).is_some();
    let text: Cow<str> = if needs_apostrophe { format!("'{id}").into() } else { id.into() };
    // Where spreadsheets split at `;`, the rest of an unquoted id could become a formula.
    if text.contains([',', ';', '"']) {
        format!("\"{}\"", text.replace('"', "\"\"")).into()
    } else {
        text
    }
}

pub fn from_cell(cell: &str) -> Result<&str, String> {
    if let Some(exact) = cell.strip_prefix('\'') {
        return Ok(exact);
    }
    match Alteration::of(cell) {
        None => Ok(cell),
        Some(alteration) => Err(format!("the id {} {}", quote(cell), alteration.advice())),
    }
}

/// Why a cell may be a spreadsheet's doing, and not an id.
enum Alteration {
    ErrorValue,
    Padding,
    Rounding,
    Formatting,
    SumLabel,
}

impl Alteration {
    fn of(text: &str) -> Option<Self> {
        let trimmed = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if is_error_value(trimmed) {
            Some(Self::ErrorValue)
        } else if trimmed != text {
            Some(Self::Padding)
        } else if is_scientific(text) {
            Some(Self::Rounding)
        } else if has_thousands_separators(text) || has_zero_fraction(text) {
            Some(Self::Formatting)
        } else if SUM_LABELS.contains(&text) {
            Some(Self::SumLabel)
        } else {
            None
        }
    }

    /// Where the id is lost, many ids may have become the same text. The advice then leaves out the
    /// `'`, which would make them one record.
    fn advice(&self) -> &'static str {
        match self {
            Self::ErrorValue => {
                "is a spreadsheet's error value, and the real id is lost. That happens when an id \
                 that starts with -, +, = or @ is taken for a formula, when a lookup fails, or when \
                 a column is too narrow. Each such row may be a different record: take the ids \
                 again from where the file came from, and open their column as text. NDJSON takes \
                 any id as it is"
            }
            Self::Rounding => {
                "looks like a number that a spreadsheet has rounded, so the real id is lost. Each \
                 such row may be a different record: take the ids again from where the file came \
                 from, and open their column as text"
            }
            Self::Padding => "has space around it; correct it, or put ' before it if it is right",
            Self::Formatting => {
                "looks like a number that a spreadsheet has reformatted; correct it, or put ' \
                 before it if it is right"
            }
            Self::SumLabel => {
                "looks like the label of a row of sums; remove the row, or put ' before the id if \
                 it is right"
            }
        }
    }
}

/// Matches `1.2E+17` and `1E+17`, but not the hexadecimal `12e45`.
fn is_scientific(text: &str) -> bool {
    let Some((mantissa, exponent)) = text.split_once(['E', 'e']) else { return false };
    let is_decimal = fraction_of(mantissa).is_some();
    match exponent.strip_prefix('+') {
        Some(exponent) => is_digits(exponent) && (is_decimal || is_digits(mantissa)),
        None => is_digits(exponent) && is_decimal,
    }
}

/// Matches `1,234`, but not the address `10.100.200.100`.
fn has_thousands_separators(text: &str) -> bool {
    let Some((first, rest)) = text.split_once(THOUSANDS_SEPARATORS) else { return false };
    is_digits(first)
        && first.len() <= 3
        && rest.split(THOUSANDS_SEPARATORS).all(|group| is_digits(group) && group.len() == 3)
}

/// Matches `1234.0`, but not `1.5`.
fn has_zero_fraction(text: &str) -> bool {
    fraction_of(text).is_some_and(|fraction| fraction.bytes().all(|digit| digit == b'0'))
}

/// The digits after the decimal mark, if `text` is a decimal number.
fn fraction_of(text: &str) -> Option<&str> {
    let (whole, fraction) = text.split_once(DECIMAL_MARKS)?;
    (is_digits(whole) && is_digits(fraction)).then_some(fraction)
}

fn is_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn is_error_value(text: &str) -> bool {
    let Some(name) = text.strip_prefix('#') else { return is_numbered(text) };
    // A column that is too narrow for its number shows only these signs.
    let is_all_hashes = name.chars().all(|c| c == '#');
    is_all_hashes
        || is_punctuated_name(name)
        || UNPUNCTUATED_ERRORS.contains(&text)
        || ENGLISH_ERRORS.iter().any(|value| value.eq_ignore_ascii_case(text))
}

/// Matches what follows the `#` in `#CALC!`, `#¿NOMBRE?` and `#ДЕЛ/0!`, in any language.
fn is_punctuated_name(name: &str) -> bool {
    name.ends_with(['!', '?'])
        && name.contains(char::is_alphabetic)
        && !name.contains(char::is_lowercase)
}

/// Matches `Err:502`, and the French `Err :502`.
fn is_numbered(text: &str) -> bool {
    let Some((prefix, number)) = text.split_once(':') else { return false };
    NUMBERED_ERROR_PREFIXES.contains(&prefix.trim_end())
        && number.len() == 3
        && number.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_ids_that_look_altered_are_refused() {
        for id in ["1.2E+17", "1,2E+17", "1E+17", "1.2e17", "1234.0", "1,234,567", " 7", "7 "] {
            assert!(from_cell(id).is_err(), "{id}");
        }
        for id in ["12e45", "10.100.200.100", "1.5", "007", "a b", "E+17", "1,2"] {
            assert_eq!(from_cell(id), Ok(id));
        }
    }

    #[test]
    fn error_values_are_told_from_hashtags() {
        let errors = "#NAME? #name? #n/a #CALC! #¿NOMBRE? #¡DIV/0! #WERT! #NV #ИМЯ? #Н/Д #溢出! \
                      # ######## Err:502 Fehler:508 Err\u{a0}:502";
        for text in errors.split(' ') {
            assert!(is_error_value(text), "{text}");
        }
        for text in
            "#rust #NBA #1 #1! #winning! #FF0000 ##a N/A NAME? Err Err:5 post:502".split(' ')
        {
            assert!(!is_error_value(text), "{text}");
        }
    }
}
