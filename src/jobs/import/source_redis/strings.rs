//! Reads another program's strings: as numbers that `INCR` wrote, or as `BITFIELD` values.

use anyhow::bail;

use crate::jobs::rows::row::RowValues;
use crate::jobs::rows::validator::{RowValidator, is_digits, label, quote};
use crate::layouts::cells::Part;
use crate::layouts::codec;
use crate::layouts::field::FieldType;

/// One packed byte in three is printable, so a shorter string may look like text by chance.
const TEXT_BYTES_MIN: usize = 3;
const WAYS_TO_READ: &str = "--field FIELD reads it as a number, and --bitfield as packed fields";

/// Notices strings of text, which would be misread as packed fields.
#[derive(Default)]
pub struct TextDetector {
    saw_binary: bool,
    /// Names a string that is too long to be text by chance.
    example: Option<String>,
}

impl TextDetector {
    /// Refuses a number at once, since `1234` read as bits is 825,373,492.
    pub fn observe(&mut self, key: &str, bytes: &[u8]) -> Result<(), String> {
        if bytes.starts_with(b"HYLL") {
            return Err("it is a HyperLogLog, unless --bitfield says otherwise".to_owned());
        }
        let text = str::from_utf8(bytes.trim_ascii_end())
            .ok()
            .filter(|text| !text.contains(char::is_control));
        let Some(text) = text else {
            self.saw_binary = true;
            return Ok(());
        };
        let unsigned = text.strip_prefix('-').unwrap_or(text);
        if unsigned.splitn(2, '.').all(is_digits) {
            return Err(format!("it holds {}, as INCR writes it; {WAYS_TO_READ}", quote(text)));
        }
        if self.example.is_none() && text.len() >= TEXT_BYTES_MIN {
            self.example = Some(format!("key {} holds {}", quote(key), quote(text)));
        }
        Ok(())
    }

    /// Any bytes can be packed fields, but a source of those is never text throughout.
    pub fn refuse_if_all_text(self) -> anyhow::Result<()> {
        if let Some(example) = self.example.filter(|_| !self.saw_binary) {
            bail!("every string is text, not packed fields: {example}; {WAYS_TO_READ}");
        }
        Ok(())
    }
}

/// `BITFIELD` grows a string only as far as the last field written, and reads zeros beyond.
pub fn decode_bitfield(validator: &RowValidator, bytes: &[u8]) -> Result<RowValues, String> {
    let layout = validator.layout;
    let layout_bytes = layout.bytes(Part::Total);
    if bytes.len() > layout_bytes {
        return Err(format!("it is longer than the layout's {layout_bytes} bytes"));
    }
    let mut values = Vec::new();
    let mut end_bit = 0;
    for field in layout.fields.iter().filter(|field| !field.is_sum()) {
        for element in field.elements() {
            values.push((element, codec::read(bytes, end_bit, field.kind)));
            end_bit += field.kind.bits();
        }
    }

    // The string's shape is checked first, because it explains any value that is out of range.
    if (end_bit..bytes.len() * 8).any(|bit| codec::read(bytes, bit, FieldType::FLAG) == 1) {
        return Err("it has bits set beyond the layout's last field".to_owned());
    }
    for &(element, value) in &values {
        validator
            .check_value(element, Part::Total, value)
            .map_err(|cause| format!("`{}`: {cause}", label(layout, element)))?;
    }
    Ok(values)
}
