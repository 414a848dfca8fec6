//! The options of a field that limit how an actor counts in it: `choice` and `once`.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::cells::{Element, Field};
use super::definition::{Definition, DefinitionError, FieldDefinition};
use super::layout::Layout;
use crate::bounds::{CHOICE_VALUES_MAX, ONCE_FIELDS_MAX, ONCE_SECONDS_MAX};
use crate::id::check_name;

/// For how long an actor's further increments of a record's field are repeats.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Once {
    /// Until the day ends, in the layout's zone.
    Day,
    #[serde(untagged)]
    Seconds(u32),
}

impl Once {
    pub fn parse(value: &toml::Value) -> Result<Self, String> {
        match value.clone().try_into() {
            Ok(once @ (Self::Day | Self::Seconds(1..=ONCE_SECONDS_MAX))) => Ok(once),
            _ => Err(format!(r#"`once` is "day", or 1 to {ONCE_SECONDS_MAX} seconds"#)),
        }
    }
}

impl fmt::Display for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Day => f.write_str("once a day"),
            Self::Seconds(seconds) => write!(f, "once in {seconds} s"),
        }
    }
}

impl Layout {
    pub fn once_fields(&self) -> impl Iterator<Item = (&Field, Once)> {
        self.fields.iter().filter_map(|field| Some((field, field.once?)))
    }

    /// The other values of the element's choice, if it has one.
    pub fn rivals(&self, element: Element) -> impl Iterator<Item = Element> {
        let choice = self.numbered(element.field).and_then(|field| field.choice.as_ref());
        let fields = if choice.is_some() { &self.fields[..] } else { &[] };
        let sharing = fields.iter().filter(move |field| field.choice.as_ref() == choice);
        sharing.flat_map(Field::elements).filter(move |&other| other != element)
    }
}

pub(super) fn check(definition: &Definition) -> Result<(), DefinitionError> {
    let mut once_fields = 0;
    for (position, field) in definition.fields.iter().enumerate() {
        once_fields += usize::from(field.once.is_some());
        let checked = match (&field.choice, field.once) {
            (Some(_), Some(_)) => {
                Err("`once` cannot go with `choice`, which counts once for good".into())
            }
            (Some(choice), None) => check_choice(definition, choice),
            (None, Some(Once::Day)) if definition.daily.is_none() => {
                Err(r#"`once = "day"` needs `daily`, whose zone says when a day ends"#.into())
            }
            _ if once_fields > ONCE_FIELDS_MAX => {
                Err(format!("it takes the layout past {ONCE_FIELDS_MAX} fields with `once`"))
            }
            _ => Ok(()),
        };
        checked.map_err(|cause| field.error(position, cause))?;
    }
    Ok(())
}

fn check_choice(definition: &Definition, choice: &str) -> Result<(), String> {
    check_name(choice)?;
    if !definition.total {
        return Err("`choice` cannot go with `total = false`: actors are counted in a total".into());
    }
    let fields = definition.fields.iter().filter(|field| field.choice.as_deref() == Some(choice));
    match fields.map(FieldDefinition::count).sum() {
        1 => Err(format!(
            "the choice `{choice}` has one value: give it to another field too, or use an array"
        )),
        ..=CHOICE_VALUES_MAX => Ok(()),
        count => Err(format!(
            "the choice `{choice}` has {count} values, and at most {CHOICE_VALUES_MAX} are allowed"
        )),
    }
}
