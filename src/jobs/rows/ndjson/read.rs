//! Reads lines of JSON as rows.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};

use anyhow::Context;

use super::json::{JsonError, JsonMember, RawJson};
use crate::id::Id;
use crate::id::plain_number;
use crate::jobs::rows::intake::Intake;
use crate::jobs::rows::row::{Row, RowValues, Subject};
use crate::jobs::rows::text::{Text, utf8};
use crate::jobs::rows::validator::{RowValidator, label, quote};
use crate::layouts::cells::{Element, Part};
use crate::layouts::definition::Definition;
use crate::layouts::layout::RecordId;

enum LineError<'a> {
    Invalid(JsonError<'a>),
    Spool(anyhow::Error),
}

impl<'a> From<JsonError<'a>> for LineError<'a> {
    fn from(error: JsonError<'a>) -> Self {
        Self::Invalid(error)
    }
}

pub fn read(intake: &mut Intake, text: Text) -> anyhow::Result<()> {
    let (mut reader, mut bytes) = (BufReader::new(text), Vec::new());
    for line in 1.. {
        bytes.clear();
        reader.get_mut().end_row();
        if reader.read_until(b'\n', &mut bytes).with_context(|| format!("line {line}"))? == 0 {
            break;
        }
        // Files that were joined with `cat` each bring their byte-order mark.
        let text = utf8(str::from_utf8(&bytes), line)?.trim_start_matches('\u{feff}').trim_end();
        match read_line(intake, text, line) {
            Ok(()) => {}
            Err(LineError::Invalid(error)) => {
                intake.reject(format_args!("line {line}, {}", error.describe(text)))?;
            }
            Err(LineError::Spool(error)) => return Err(error),
        }
    }
    Ok(())
}

fn read_line<'a>(intake: &mut Intake, text: &'a str, line: u64) -> Result<(), LineError<'a>> {
    if text.is_empty() {
        return Ok(());
    }
    let object = RawJson::parse(text)?;
    let members = object.members()?;
    let Some(JsonMember { value: id, .. }) = members.iter().find(|member| member.name == "id")
    else {
        return Err(object.error("there is no `id`").into());
    };
    let id_text = id.id()?;
    if intake.skips(&id_text) {
        return Ok(());
    }
    let validator = intake.validator;
    let record = validator.record(&id_text).map_err(|cause| id.error(cause))?;
    let read_into = |sink: &mut RowSink| {
        let mut reader = RecordReader { validator, sink, record: &record, line };
        members.iter().try_for_each(|member| reader.read_member(member))
    };
    // A line that is skipped must leave none of its rows behind.
    if intake.dialect.skips_bad_rows {
        read_into(&mut |_| Ok(()))?;
    }
    read_into(&mut |row| intake.push(row))
}

type RowSink<'s> = dyn FnMut(&Row) -> anyhow::Result<()> + 's;

/// Passes on the rows of one line as it finds them, because a line can hold very many.
struct RecordReader<'r, 's> {
    validator: &'r RowValidator<'r>,
    sink: &'r mut RowSink<'s>,
    record: &'r RecordId,
    line: u64,
}

impl RecordReader<'_, '_> {
    fn read_member<'a>(&mut self, member: &JsonMember<'a>) -> Result<(), LineError<'a>> {
        let definition = &self.validator.layout.definition;
        let json = member.value;
        match member.name.as_ref() {
            "id" => Ok(()),
            "flags" if definition.mask => self.push(Subject::Total, flags(self.validator, json)?),
            "values" if !definition.mask => {
                self.push(Subject::Total, values(self.validator, Part::Total, json)?)
            }
            "days" if !definition.mask => self.read_days(json),
            "actors" if !definition.mask && definition.total => self.read_actors(json),
            "children" if !definition.mask && definition.total => {
                let count =
                    plain_number(&json.id()?).ok_or_else(|| json.error("`children` is a count"))?;
                self.push(Subject::Children(count), Vec::new())
            }
            "parents" if !definition.parents.is_empty() => self.read_parents(json),
            name => {
                let known = known_members(definition);
                let cause = format!("{} is unknown: this layout takes {known}", quote(name));
                Err(json.error(cause).into())
            }
        }
    }

    fn read_days<'a>(&mut self, days: RawJson<'a>) -> Result<(), LineError<'a>> {
        for JsonMember { name, value: slice } in days.members()? {
            let day = self.validator.day(&name).map_err(|cause| slice.error(cause))?;
            let values = values(self.validator, Part::Slice, slice)?;
            self.push(Subject::Day(day), values)?;
        }
        Ok(())
    }

    fn read_actors<'a>(&mut self, lists: RawJson<'a>) -> Result<(), LineError<'a>> {
        for JsonMember { name, value: actors } in lists.members()? {
            let element = element(self.validator, &name, actors)?;
            self.validator
                .layout
                .field_of(element)
                .check_is_stored()
                .map_err(|cause| actors.error(cause))?;
            for actor in actors.items()? {
                let id = Id::new(actor.id()?).map_err(|cause| actor.error(cause.to_string()))?;
                self.push(Subject::Actor(id), vec![(element, 1)])?;
            }
        }
        Ok(())
    }

    fn read_parents<'a>(&mut self, parents: RawJson<'a>) -> Result<(), LineError<'a>> {
        for JsonMember { name, value } in parents.members()? {
            let id = (!value.is_null()).then(|| value.id()).transpose()?;
            let id =
                self.validator.parent(&name, id.as_deref()).map_err(|cause| value.error(cause))?;
            self.push(Subject::Parent { name: name.into_owned(), id }, Vec::new())?;
        }
        Ok(())
    }

    fn push<'a>(&mut self, subject: Subject, values: RowValues) -> Result<(), LineError<'a>> {
        let row = Row::new(self.record.clone(), subject, self.line, values);
        (self.sink)(&row).map_err(LineError::Spool)
    }
}

fn known_members(definition: &Definition) -> &'static str {
    if definition.mask {
        "`id` and `flags`"
    } else if !definition.parents.is_empty() {
        "`id`, `values`, `days`, `parents` and `actors`"
    } else if definition.total {
        "`id`, `values`, `days` and `actors`"
    } else {
        "`id` and `days`"
    }
}

/// An array may be shorter than its field, as in an export from before the field grew. A sum is
/// passed over.
fn values<'a>(
    validator: &RowValidator,
    part: Part,
    object: RawJson<'a>,
) -> Result<RowValues, JsonError<'a>> {
    let mut values = BTreeMap::new();
    for JsonMember { name, value: json } in object.members()? {
        match validator.layout.named(&name) {
            Some(field) if field.is_sum() => {}
            Some(field) if field.len.is_some() && json.is_array() => {
                let mut elements = field.elements();
                for item in json.items()? {
                    let Some(element) = elements.next() else {
                        return Err(item.error(format!("`{name}` holds {} values", field.count())));
                    };
                    insert_value(&mut values, validator, part, element, item)?;
                }
            }
            _ => {
                let element = element(validator, &name, json)?;
                insert_value(&mut values, validator, part, element, json)?;
            }
        }
    }
    Ok(values.into_iter().collect())
}

fn insert_value<'a>(
    values: &mut BTreeMap<Element, i64>,
    validator: &RowValidator,
    part: Part,
    element: Element,
    json: RawJson<'a>,
) -> Result<(), JsonError<'a>> {
    let error = |cause| json.error(format!("`{}`: {cause}", label(validator.layout, element)));
    let value = validator.value(element, part, &json.text()?).map_err(error)?;
    match values.insert(element, value) {
        Some(_) => Err(error("it is given twice".to_owned())),
        None => Ok(()),
    }
}

/// The list is the whole mask: a flag that it leaves out is not held.
fn flags<'a>(validator: &RowValidator, list: RawJson<'a>) -> Result<RowValues, JsonError<'a>> {
    let live_flags = validator.layout.fields.iter().filter(|flag| !flag.retired);
    let elements = live_flags.flat_map(|flag| flag.elements());
    let mut values: BTreeMap<_, _> = elements.map(|element| (element, 0)).collect();
    for name in list.items()? {
        let element = element(validator, &name.text()?, name)?;
        values.insert(element, 1);
    }
    Ok(values.into_iter().collect())
}

/// Resolves `label`. An error points at `json`.
fn element<'a>(
    validator: &RowValidator,
    label: &str,
    json: RawJson<'a>,
) -> Result<Element, JsonError<'a>> {
    validator.layout.element(label).map_err(|cause| json.error(cause))
}
