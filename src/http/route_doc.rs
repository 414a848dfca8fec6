//! What the OpenAPI document says of one route, beyond what the table of routes already tells.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

/// JSON Schemas by name.
pub type Schemas = BTreeMap<String, Value>;

/// Stands in an example for the name of a field. Each layout's copy gets one of its own fields.
pub const EXAMPLE_FIELD: &str = "FIELD";

#[derive(Default)]
pub struct RouteDoc {
    /// The `operationId`. On a layout's route, the layout's name is put before it.
    pub id: &'static str,
    pub summary: &'static str,
    pub description: Option<&'static str>,
    pub query: Vec<Value>,
    pub body: Option<BodyDoc>,
    pub success: ReplyDoc,
    /// The 429, for a route that decides rate limits. Its schema is of the problem's further members.
    pub denial: Option<ReplyDoc>,
    /// Whether that 429 is no problem document, and its schema is of the whole.
    pub denial_is_plain: bool,
    /// Whether a day that the request names can be outside retention.
    pub names_days: bool,
    /// Whether the route only reads, though its method is not `GET`.
    pub only_reads: bool,
    /// The schemas that the body and the replies refer to.
    pub schemas: Schemas,
}

pub struct BodyDoc {
    pub schema: Value,
    pub example: Option<Value>,
    pub required: bool,
}

#[derive(Default)]
pub struct ReplyDoc {
    pub description: &'static str,
    pub content: ReplyContent,
}

#[derive(Default)]
pub enum ReplyContent {
    #[default]
    Empty,
    Text,
    /// Holds the schema.
    Json(Value),
}

impl RouteDoc {
    pub fn new(id: &'static str, summary: &'static str) -> Self {
        Self { id, summary, ..Self::default() }
    }

    pub fn description(self, description: &'static str) -> Self {
        Self { description: Some(description), ..self }
    }

    pub fn query<Q: IntoParams>(self) -> Self {
        let query = Q::into_params(|| None).iter().map(|parameter| json!(parameter)).collect();
        Self { query, ..self }
    }

    pub fn body<B: ToSchema>(mut self) -> Self {
        let schema = register::<B>(&mut self.schemas);
        Self { body: Some(BodyDoc { schema, example: None, required: true }), ..self }
    }

    pub fn body_with_example<B: ToSchema>(mut self, example: Value) -> Self {
        let schema = register::<B>(&mut self.schemas);
        Self { body: Some(BodyDoc { schema, example: Some(example), required: true }), ..self }
    }

    pub fn optional_body<B: ToSchema>(mut self) -> Self {
        let schema = register::<B>(&mut self.schemas);
        Self { body: Some(BodyDoc { schema, example: None, required: false }), ..self }
    }

    /// A 200 with JSON.
    pub fn reply<R: ToSchema>(mut self, description: &'static str) -> Self {
        let content = ReplyContent::Json(register::<R>(&mut self.schemas));
        Self { success: ReplyDoc { description, content }, ..self }
    }

    /// A 200 with plain text.
    pub fn text_reply(self, description: &'static str) -> Self {
        Self { success: ReplyDoc { description, content: ReplyContent::Text }, ..self }
    }

    /// A 204.
    pub fn empty_reply(self, description: &'static str) -> Self {
        Self { success: ReplyDoc { description, content: ReplyContent::Empty }, ..self }
    }

    /// A 429 whose problem also has the members of `R`.
    pub fn denial<R: ToSchema>(mut self, description: &'static str) -> Self {
        let content = ReplyContent::Json(register::<R>(&mut self.schemas));
        Self { denial: Some(ReplyDoc { description, content }), ..self }
    }

    /// A 429 with `R` alone.
    pub fn plain_denial<R: ToSchema>(self, description: &'static str) -> Self {
        Self { denial_is_plain: true, ..self.denial::<R>(description) }
    }

    pub fn names_days(self) -> Self {
        Self { names_days: true, ..self }
    }

    pub fn only_reads(self) -> Self {
        Self { only_reads: true, ..self }
    }
}

/// Adds the schema of `T` and all that it refers to, and returns a reference to it.
pub fn register<T: ToSchema>(schemas: &mut Schemas) -> Value {
    let mut found = vec![(T::name().into_owned(), T::schema())];
    T::schemas(&mut found);
    for (name, schema) in found {
        schemas.insert(name, json!(schema));
    }
    schema_reference::<T>()
}

pub fn schema_reference<T: ToSchema>() -> Value {
    reference_to(&T::name())
}

pub fn reference_to(name: &str) -> Value {
    json!({ "$ref": format!("#/components/schemas/{name}") })
}
