//! Keeps spreadsheets from altering ids, and recognizes an id that one has altered.
//!
//! A `'` in front says that the rest is the id, exactly.

use std::borrow::Cow;

use crate::jobs::rows::validator::{is_digits, quote, without_thousands};

/// A spreadsheet takes a cell that starts with one of these as a formula.
const FORMULA_STARTS: [char; 4] = ['=', '+', '-', '@'];
/// A spreadsheet's error values. They match in any case, since a whole column may have been lowered.
const ENGLISH_ERRORS: &str = "#NAME? #N/A #REF! #VALUE! #DIV/0! #NUM! #NULL! #SPILL! #ERROR!";
/// These lack the `!` or `?` that tells the others from a hashtag. Most are translations of `#N/A`.
const UNPUNCTUATED_ERRORS: &str =
    "#GETTING_DATA #NV #N/V #N/D #N/B #I/T #YOK #HIÁNYZIK #NEDOSTUPNÝ #NENÍ_K_DISPOZICI #Н/Д #Δ/Υ";
/// LibreOffice writes one of these, a colon, and a number.
const NUMBERED_ERRORS: [&str; 7] = ["Err", "Erro", "Errore", "Fehler", "Fout", "Błąd", "Ошибка"];
/// Many ids may have become the same text, so this offers no flag that would make them one record.
const LOST: &str = "so the real id is lost. Each such row may be a different record: take the ids \
                    again from where the file came from, and open their column as text";
const KEEP: &str = "correct it, or give it to --keep-id if it is right";

/// With `is_doubted`, the id is marked as exact whatever it is.
pub fn to_cell(id: &str, is_doubted: bool) -> Cow<'_, str> {
    let is_altered = id.starts_with(FORMULA_STARTS) || in_cell(id) != id || doubt(id).is_some();
    let text: Cow<str> = if is_doubted || is_altered { format!("'{id}").into() } else { id.into() };
    // Where spreadsheets split at `;`, the rest of an unquoted id could become a formula.
    if text.contains([',', ';', '"']) {
        return format!("\"{}\"", text.replace('"', "\"\"")).into();
    }
    text
}

/// The id that a cell stands for.
pub fn in_cell(cell: &str) -> &str {
    exact(cell).unwrap_or(cell.trim_matches(is_padding))
}

pub fn exact(cell: &str) -> Option<&str> {
    cell.trim_start_matches(is_padding).strip_prefix('\'')
}

fn is_padding(character: char) -> bool {
    character.is_whitespace() || character == '\u{feff}'
}

/// Refuses a cell that may be an accident, and no id.
pub fn check(cell: &str) -> Result<(), String> {
    let id = in_cell(cell);
    // The CSV parser takes quotes as text if there is space before them.
    let has_padded_quotes = id.starts_with('"') && !cell.starts_with('"');
    match doubt(id).or(has_padded_quotes.then_some(("has space before its quotes:", KEEP))) {
        Some((cause, advice)) => Err(format!("the id {} {cause} {advice}", quote(id))),
        None => Ok(()),
    }
}

/// Why `id` may be an accident, and what to do about it.
fn doubt(id: &str) -> Option<(&'static str, &'static str)> {
    let has_zero_fraction = fraction_of(id).is_some_and(|zeros| zeros.bytes().all(|z| z == b'0'));
    let is_grouped = |mark| id.contains(mark) && without_thousands(id, mark).is_some();
    if is_error_value(id) {
        Some(("is a spreadsheet's error value, as when it takes -x7Qa for a formula,", LOST))
    } else if is_scientific(id) {
        Some(("looks like a number that a spreadsheet has rounded,", LOST))
    } else if has_zero_fraction || [',', '\u{a0}', '\u{202f}'].into_iter().any(is_grouped) {
        Some(("looks like a number that a spreadsheet has reformatted:", KEEP))
    } else if matches!(id, "NULL" | "\\N") {
        Some(("is what a database writes where it has no id:", KEEP))
    } else if id.contains(char::REPLACEMENT_CHARACTER) {
        Some(("has lost a character to a wrong encoding:", "save it again, or give --encoding"))
    } else {
        None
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

/// The digits after the decimal mark, if `text` is a decimal number.
fn fraction_of(text: &str) -> Option<&str> {
    let (whole, fraction) = text.split_once(['.', ','])?;
    (is_digits(whole) && is_digits(fraction)).then_some(fraction)
}

fn is_error_value(text: &str) -> bool {
    let Some(name) = text.strip_prefix('#') else {
        // French has a space before the colon.
        return text.split_once(':').is_some_and(|(word, number)| {
            NUMBERED_ERRORS.contains(&word.trim_end()) && number.len() == 3 && is_digits(number)
        });
    };
    // This matches `#CALC!`, `#¿NOMBRE?` and `#ДЕЛ/0!`, in any language.
    let is_capitals = name.contains(char::is_alphabetic) && !name.contains(char::is_lowercase);
    // A column that is too narrow for its number shows only hashes.
    name.chars().all(|c| c == '#')
        || (is_capitals && name.ends_with(['!', '?']))
        || UNPUNCTUATED_ERRORS.split(' ').any(|value| value == text)
        || ENGLISH_ERRORS.split(' ').any(|value| value.eq_ignore_ascii_case(text))
}

/// Whether `text` begins as a heading does, in any language: with a word that has no digit, and
/// that has a capital first if its script has capitals.
pub fn is_label(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphabetic() && !first.is_lowercase())
        && !text.chars().take_while(|&c| c != ' ').any(char::is_numeric)
}
