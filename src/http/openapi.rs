//! Completes the OpenAPI document.
//!
//! A handler's `#[utoipa::path]` says what is particular to its route. This adds what follows from
//! that: the parameters in its path, the problems that it can answer with, and their headers.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Map, Value, json};
use utoipa::openapi::{OpenApi, Ref, RefOr, response};
use utoipa::{IntoResponses, ToSchema};

use super::extract::TOKEN_HEADER;
use super::problem::{Code, PROBLEM_JSON, ProblemDocument};
use crate::bounds::{ID_BYTES_MAX, NAME_BYTES_MAX};

/// JSON Schemas by name.
pub type Schemas = BTreeMap<String, Value>;

pub const SCHEMA_REFERENCE_PREFIX: &str = "#/components/schemas/";

/// The problems that any route may answer with. Each code is a typical one for its status.
const COMMON_PROBLEMS: [(Code, &str); 8] = [
    (Code::InvalidRequest, "The request is invalid, or names something unknown"),
    (Code::Unauthenticated, "A token is needed"),
    (Code::Forbidden, "The token may not do this"),
    (Code::NotFound, "The path names something unknown"),
    (Code::RequestTimeout, "The body did not arrive in time; nothing was written"),
    (Code::TooLarge, "The body is over 1 MiB"),
    (Code::StoreUnavailable, "Nothing was written; it is safe to send again"),
    (
        Code::OutcomeUnknown,
        "The write may have happened; send it again only with its idempotency key",
    ),
];

/// The name, type and meaning of each header that comes with the decision on a hit.
const QUOTA_HEADERS: [(&str, &str, &str); 5] = [
    (
        "RateLimit-Policy",
        "string",
        r#"An item for each window, such as `"default-60s";q=100;w=60`."#,
    ),
    ("RateLimit", "string", "For each window, what remains and the seconds until more frees."),
    ("X-RateLimit-Limit", "integer", "The limit of the window that holds the caller back most."),
    ("X-RateLimit-Remaining", "integer", "What remains in that window."),
    ("X-RateLimit-Reset", "integer", "The seconds until more frees in that window."),
];

/// For the `responses` of a route that can be asked about a day which is not kept.
pub struct NamesDays;

impl IntoResponses for NamesDays {
    fn responses() -> BTreeMap<String, RefOr<response::Response>> {
        let status = Code::OutsideRetention.status().to_string();
        [(status.clone(), Ref::from_response_name(status).into())].into()
    }
}

#[derive(Clone)]
pub struct Operation {
    pub path: String,
    /// In lower case.
    pub method: String,
    pub json: Value,
}

/// The operations of some routes, and the schemas that they refer to.
pub fn operations_and_schemas(routes: OpenApi) -> (Vec<Operation>, Schemas) {
    let mut operations = Vec::new();
    for (path, item) in routes.paths.paths {
        let Value::Object(methods) = json!(item) else { continue };
        operations.extend(methods.into_iter().map(|(method, json)| Operation {
            path: path.clone(),
            method,
            json,
        }));
    }
    let schemas = routes.components.into_iter().flat_map(|components| components.schemas);
    (operations, schemas.map(|(name, schema)| (name, json!(schema))).collect())
}

/// The document while it is being put together.
///
/// Operations and schemas are kept as text. Each layout has its own copies, and as trees of values
/// they would take over ten times the memory.
pub struct Document {
    /// The operations of each path, by method.
    paths: IndexMap<String, IndexMap<String, Box<RawValue>>>,
    schemas: BTreeMap<String, Box<RawValue>>,
    /// The problems that operations refer to, by status.
    problems: Map<String, Value>,
}

impl Document {
    pub fn new() -> Self {
        let mut document =
            Self { paths: IndexMap::new(), schemas: BTreeMap::new(), problems: Map::new() };
        document.add_schema_of::<ProblemDocument>();
        for (code, description) in COMMON_PROBLEMS {
            document.add_problem(code, description, None);
        }
        let description =
            "A day is outside retention, or the idempotency key was used for another change";
        document.add_problem(Code::OutsideRetention, description, None);
        document
    }

    /// Describes the status of `code`. `members` has a schema and an example of any further members.
    pub fn add_problem(&mut self, code: Code, description: &str, members: Option<(Value, Value)>) {
        let plain = code.because("The cause, in a sentence.");
        let (schema, example) = match members {
            Some((schema, example)) => (problem_schema_with(schema), plain.with(example)),
            None => (reference_to(&ProblemDocument::name()), plain),
        };
        let content =
            json!({ PROBLEM_JSON: { "schema": schema, "example": example.into_document() } });
        let response = json!({ "description": description, "content": content });
        self.problems.insert(code.status().to_string(), response);
    }

    pub fn add_schema(&mut self, name: String, schema: Value) {
        self.schemas.insert(name, to_text(schema));
    }

    /// Adds the schema of `T`, and all that it refers to.
    pub fn add_schema_of<T: ToSchema>(&mut self) {
        let mut found = vec![(T::name().into_owned(), T::schema())];
        T::schemas(&mut found);
        for (name, schema) in found {
            self.add_schema(name, json!(schema));
        }
    }

    pub fn add_routes(&mut self, routes: OpenApi) {
        let (operations, schemas) = operations_and_schemas(routes);
        for (name, schema) in schemas {
            self.add_schema(name, schema);
        }
        for operation in operations {
            self.add_operation(operation, |_| None);
        }
    }

    /// `own_schema` gives the schema of a path parameter, where that is not the usual one for its name.
    pub fn add_operation(
        &mut self,
        mut operation: Operation,
        own_schema: impl Fn(&str) -> Option<Value>,
    ) {
        operation.add_path_parameters(own_schema);
        operation.add_problems();
        operation.add_replays();
        let Operation { path, method, json } = operation;
        self.paths.entry(path).or_default().insert(method, to_text(json));
    }

    /// Returns the document as JSON.
    pub fn finish(self) -> String {
        #[derive(Serialize)]
        struct Root<Paths, Schemas> {
            openapi: &'static str,
            info: Value,
            security: Value,
            paths: Paths,
            components: Components<Schemas>,
        }

        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Components<Schemas> {
            schemas: Schemas,
            responses: Map<String, Value>,
            security_schemes: Value,
        }

        let root = Root {
            openapi: "3.1.0",
            info: json!({
                "title": "tallybit",
                "description": env!("CARGO_PKG_DESCRIPTION"),
                "version": env!("CARGO_PKG_VERSION"),
            }),
            security: json!([{}, { "bearer": [] }, { "header": [] }]),
            paths: self.paths,
            components: Components {
                schemas: self.schemas,
                responses: self.problems,
                security_schemes: json!({
                    "bearer": { "type": "http", "scheme": "bearer" },
                    "header": { "type": "apiKey", "in": "header", "name": TOKEN_HEADER.as_str() },
                }),
            },
        };
        serde_json::to_string(&root).expect("the document is plain data")
    }
}

fn to_text(mut part: Value) -> Box<RawValue> {
    // utoipa calls a `u32` an `int32`, and a client that believes it overflows at half the range.
    visit(&mut part, &mut |value| {
        if value.get("format").is_some_and(|format| format == "int32") {
            value["format"] = "int64".into();
        }
    });
    to_raw_value(&part).expect("the document is plain data")
}

impl Operation {
    pub fn add_problem(&mut self, code: Code) {
        let status = code.status().to_string();
        self.json["responses"][&status] = json!(Ref::from_response_name(&status));
    }

    pub fn takes_idempotency_key(&self) -> bool {
        let mut parameters = self.json["parameters"].as_array().into_iter().flatten();
        parameters.any(|parameter| parameter["name"] == "Idempotency-Key")
    }

    fn add_replays(&mut self) {
        if !self.takes_idempotency_key() {
            return;
        }
        for success in ["200", "204"] {
            if let Some(response) = self.json["responses"].get_mut(success) {
                response["headers"]["Idempotent-Replayed"] = json!({
                    "description": "`true` if this is the reply to an earlier request with the same key.",
                    "schema": { "type": "string" },
                });
            }
        }
        self.add_problem(Code::IdempotencyMismatch);
    }

    fn add_path_parameters(&mut self, own_schema: impl Fn(&str) -> Option<Value>) {
        let names = self.path.split('{').filter_map(|rest| Some(rest.split_once('}')?.0));
        let in_path = names.map(|name| {
            let schema = own_schema(name).unwrap_or_else(|| path_parameter_schema(name));
            json!({ "name": name, "in": "path", "required": true, "schema": schema })
        });
        let others = self.json["parameters"].as_array().into_iter().flatten().cloned();
        self.json["parameters"] = in_path.chain(others).collect();
    }

    fn add_problems(&mut self) {
        let responses = &mut self.json["responses"];
        let denial = responses.get_mut(Code::RateLimited.status().to_string());
        // A `GET` writes only if it counts a hit.
        let may_write = self.method != "get" || denial.is_some();
        if let Some(denial) = denial.filter(|denial| denial["content"][PROBLEM_JSON].is_object()) {
            complete_denial(denial);
            add_quota_headers(&mut responses["200"]);
        }
        for (code, _) in COMMON_PROBLEMS {
            if may_write || code != Code::OutcomeUnknown {
                self.add_problem(code);
            }
        }
    }
}

/// Where a 429 is a problem, its route names only the further members.
fn complete_denial(denial: &mut Value) {
    let content = &mut denial["content"][PROBLEM_JSON];
    content["schema"] = problem_schema_with(content["schema"].take());
    denial["headers"]["Retry-After"] = json!({
        "description": "Seconds until the same cost fits, unless it never does.",
        "schema": { "type": "integer" },
    });
    add_quota_headers(denial);
}

fn add_quota_headers(response: &mut Value) {
    for (name, kind, description) in QUOTA_HEADERS {
        response["headers"][name] =
            json!({ "description": description, "schema": { "type": kind } });
    }
}

fn path_parameter_schema(name: &str) -> Value {
    match name {
        "event" => {
            json!({ "type": "string", "pattern": "^[a-z][a-z0-9_-]*$", "maxLength": NAME_BYTES_MAX })
        }
        "reservation" => json!({ "type": "string" }),
        _ => json!({ "type": "string", "minLength": 1, "maxLength": ID_BYTES_MAX }),
    }
}

fn problem_schema_with(members: Value) -> Value {
    json!({ "allOf": [reference_to(&ProblemDocument::name()), members] })
}

pub fn reference_to(name: &str) -> Value {
    json!({ "$ref": format!("{SCHEMA_REFERENCE_PREFIX}{name}") })
}

/// Calls `change` on `value`, and then on everything inside it.
pub fn visit(value: &mut Value, change: &mut impl FnMut(&mut Value)) {
    change(value);
    match value {
        Value::Object(members) => members.values_mut().for_each(|member| visit(member, change)),
        Value::Array(items) => items.iter_mut().for_each(|item| visit(item, change)),
        _ => {}
    }
}
