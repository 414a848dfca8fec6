//! Reads an expression, and stops at the first level or operand too many.

use std::fmt;

use serde::Deserialize;
use serde::de::value::{self, StrDeserializer};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Value, json};

use crate::audiences::query::{Expression, Operator};
use crate::bounds::{EXPRESSION_LEVELS_MAX, OPERANDS_MAX};
use crate::http::schema;

const FORMS: &str = "an expression has `event` (with any `from` and `to`), or just one of `not`, \
                     `and`, `or`, `xor`, `one`, `diff`, `diff1` and `andor`";

pub struct WireExpression(pub Expression);

// One object with every member, since client generators fail on a `oneOf` that refers to itself.
schema!(WireExpression, "Expression", {
    "type": "object",
    "description": "A set of actors, at most 16 levels deep. It has `event`, with any `from` and `to`, or just one of the other members.",
    "properties": {
        "event": {
            "type": "string",
            "description": "Those marked on any of the days.",
            "pattern": "^[a-z][a-z0-9_-]*$",
            "maxLength": 64
        },
        "from": { "type": "string", "format": "date", "description": "By default, `to`." },
        "to": { "type": "string", "format": "date", "description": "By default, today." },
        "not": { "$ref": "#/components/schemas/Expression" },
        "and": operands("Those in all."),
        "or": operands("Those in any."),
        "xor": operands("Those in an odd number."),
        "one": operands("Those in exactly one."),
        "diff": operands("Those in the first and no other."),
        "diff1": operands("Those in another, and not in the first."),
        "andor": operands("Those in the first and another.")
    },
    "additionalProperties": false
});

fn operands(description: &str) -> Value {
    let items = json!({ "$ref": "#/components/schemas/Expression" });
    json!({ "type": "array", "description": description, "minItems": 1, "items": items })
}

impl<'de> Deserialize<'de> for WireExpression {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        ExpressionSeed { level: 1 }.deserialize(deserializer).map(Self)
    }
}

/// For a list of whole expressions.
pub fn expressions<'de, D: Deserializer<'de>>(list: D) -> Result<Vec<Expression>, D::Error> {
    ListSeed { level: 1 }.deserialize(list)
}

/// Reads one expression at this depth. The outermost is at level 1.
struct ExpressionSeed {
    level: usize,
}

impl<'de> DeserializeSeed<'de> for ExpressionSeed {
    type Value = Expression;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Expression, D::Error> {
        if self.level > EXPRESSION_LEVELS_MAX {
            return Err(D::Error::custom(format!(
                "the expression is too deep: the most is {EXPRESSION_LEVELS_MAX} levels"
            )));
        }
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for ExpressionSeed {
    type Value = Expression;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(r#"an expression, such as {"event": "view"}"#)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Expression, A::Error> {
        let level = self.level + 1;
        let mut event = None;
        let mut from = None;
        let mut to = None;
        let mut compound = None;
        let mut names: Vec<String> = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            if names.contains(&name) {
                return Err(A::Error::custom(format!("duplicate member `{name}`")));
            }
            match name.as_str() {
                "event" => event = Some(map.next_value()?),
                "from" => from = map.next_value()?,
                "to" => to = map.next_value()?,
                "not" => {
                    let excluded = map.next_value_seed(ExpressionSeed { level })?;
                    compound = Some(Expression::Not(Box::new(excluded)));
                }
                other => {
                    let operator = parse_operator(other).map_err(A::Error::custom)?;
                    let operands = map.next_value_seed(ListSeed { level })?;
                    compound = Some(Expression::Of(operator, operands));
                }
            }
            names.push(name);
        }
        if names.is_empty() {
            return Err(A::Error::custom(format!("the expression is empty: {FORMS}")));
        }
        match (event, compound) {
            (Some(event), None) => Ok(Expression::Marked { event, from, to }),
            (None, Some(compound)) if names.len() == 1 => Ok(compound),
            _ => Err(A::Error::custom(format!("found `{}`, but {FORMS}", names.join("`, `")))),
        }
    }
}

fn parse_operator(name: &str) -> Result<Operator, String> {
    let parsed = Operator::deserialize(StrDeserializer::<value::Error>::new(name));
    parsed.map_err(|_| format!("unknown member `{name}`: {FORMS}"))
}

/// Reads a list of expressions that are all at this depth.
struct ListSeed {
    level: usize,
}

impl<'de> DeserializeSeed<'de> for ListSeed {
    type Value = Vec<Expression>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        deserializer.deserialize_seq(self)
    }
}

impl<'de> Visitor<'de> for ListSeed {
    type Value = Vec<Expression>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a list of expressions")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let mut expressions = Vec::new();
        while let Some(expression) = list.next_element_seed(ExpressionSeed { level: self.level })? {
            if expressions.len() == OPERANDS_MAX {
                return Err(A::Error::custom(format!(
                    "the list is too wide: the most is {OPERANDS_MAX} expressions"
                )));
            }
            expressions.push(expression);
        }
        if expressions.is_empty() {
            return Err(A::Error::custom("the list is empty: it needs at least one expression"));
        }
        Ok(expressions)
    }
}
