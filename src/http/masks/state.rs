//! A mask as it appears in requests and replies.

use num_bigint::BigUint;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use utoipa::ToSchema;

use crate::domain::bounds::FLAGS_MAX;
use crate::domain::codec::Values;
use crate::domain::id::Id;
use crate::domain::update::Update;
use crate::http::problem::Reply;
use crate::http::records::refusals::Written;
use crate::http::records::values::Int64;
use crate::http::records::write::write;
use crate::http::request::Request;
use crate::http::response::json;
use crate::http::wire::{Scalar, schema};
use crate::service::layouts::PermittedLayout;
use crate::service::masks;

#[derive(Serialize, ToSchema)]
pub struct MaskState {
    #[schema(value_type = String)]
    id: Id,
    exists: bool,
    /// Those held, in the layout's order.
    #[schema(value_type = Vec<String>)]
    flags: HeldFlags,
    /// In decimal. Flag n is worth 2^n.
    mask: String,
}

impl MaskState {
    pub fn new(id: Id, exists: bool, values: Values) -> Self {
        let mask = masks::to_number(&values).to_string();
        Self { id, exists, flags: HeldFlags(values), mask }
    }
}

/// Serializes as a list of names without copying them, since a batch can have a million.
pub struct HeldFlags(pub Values);

impl Serialize for HeldFlags {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(values) = self;
        serializer.collect_seq(values.flags().map(|(_, name)| name))
    }
}

/// Applies `update` to the mask in the path, and replies with the mask as it is then.
pub async fn write_mask(request: &Request, layout: &PermittedLayout, update: Update) -> Reply {
    let render = |id: &Id, written: &Written| {
        json(&MaskState::new(id.clone(), written.exists, written.applied.values()))
    };
    write(request, layout, update, Int64::Number, render).await
}

pub struct Bits(pub BigUint);

schema!(Bits, "Bits", {
    "description": "The sum of 2^n over the flags, as a decimal string or a number.",
    "oneOf": [{ "type": "string", "pattern": "^[0-9]+$" }, { "type": "integer", "minimum": 0 }]
});

impl<'de> Deserialize<'de> for Bits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        const WANTED: &str =
            "a mask of at most 1,024 bits, in decimal digits (a string, above 64 bits)";
        let digits = match Scalar::read(deserializer, WANTED)? {
            Scalar::Integer(number) => number.to_string().into(),
            Scalar::Text(text) => text,
        };
        // Parsing takes quadratic time, so the length is checked first.
        if digits.len() <= FLAGS_MAX
            && digits.bytes().all(|byte| byte.is_ascii_digit())
            && let Ok(bits) = digits.parse()
        {
            return Ok(Self(bits));
        }
        Err(D::Error::custom(format!("this is not {WANTED}")))
    }
}
