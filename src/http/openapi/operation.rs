//! One route's operation in the OpenAPI document.

use http::Method;
use serde_json::{Map, Value, json};

use super::responses::{self, SHARED_PROBLEMS, WRITE_PROBLEMS};
use crate::domain::bounds::{ID_BYTES_MAX, IDEMPOTENCY_KEY_BYTES_MAX, NAME_BYTES_MAX};
use crate::domain::definition::Ids;
use crate::domain::layout::Layout;
use crate::http::auth::Permission;
use crate::http::problem::Code;
use crate::http::route_doc::{BodyDoc, EXAMPLE_FIELD, RouteDoc};

pub struct DocumentedRoute<'a> {
    pub method: Method,
    /// With the layout's names filled in.
    pub path: String,
    pub permission: Permission,
    pub tag: &'a str,
    pub layout: Option<&'a Layout>,
    pub doc: RouteDoc,
}

impl DocumentedRoute<'_> {
    pub fn operation(&self) -> Value {
        let doc = &self.doc;
        let mut operation = json!({ "tags": [self.tag], "summary": doc.summary });
        if let Some(description) = doc.description {
            operation["description"] = description.into();
        }
        operation["operationId"] = self.id().into();
        // The published document has the parameters here if there is a query, and last otherwise.
        if !doc.query.is_empty() {
            operation["parameters"] = Value::Null;
        }
        if let Some(body) = &doc.body {
            operation["requestBody"] = self.request_body(body);
        }
        operation["responses"] = self.responses().into();
        if self.permission == Permission::Public {
            operation["security"] = json!([{}]);
        }
        operation["parameters"] = self.parameters().into();
        operation
    }

    fn id(&self) -> String {
        match self.layout {
            Some(layout) => format!("{}_{}", layout.name().replace('/', "_"), self.doc.id),
            None => self.doc.id.to_owned(),
        }
    }

    fn writes_to_layout(&self) -> bool {
        self.layout.is_some() && self.method != Method::GET && !self.doc.only_reads
    }

    fn parameters(&self) -> Vec<Value> {
        let mut parameters = Vec::new();
        for after_brace in self.path.split('{').skip(1) {
            let (name, _) = after_brace.split_once('}').expect("a parameter ends in a brace");
            let schema = path_parameter_schema(name, self.layout);
            parameters
                .push(json!({ "name": name, "in": "path", "required": true, "schema": schema }));
        }
        parameters.extend_from_slice(&self.doc.query);
        if self.writes_to_layout() {
            parameters.push(idempotency_key_parameter());
        }
        parameters
    }

    fn request_body(&self, body: &BodyDoc) -> Value {
        let mut content = json!({ "schema": body.schema });
        if let Some(example) = &body.example {
            content["example"] = self.with_own_field(example);
        }
        let mut request_body = json!({ "content": { "application/json": content } });
        if body.required {
            request_body["required"] = true.into();
        }
        request_body
    }

    fn with_own_field(&self, example: &Value) -> Value {
        let labels = self.layout.map(labels).unwrap_or_default();
        let Some(label) = labels.first() else { return example.clone() };
        let text = example.to_string().replace(EXAMPLE_FIELD, label);
        serde_json::from_str(&text).expect("a field's name needs no escaping")
    }

    fn responses(&self) -> Map<String, Value> {
        let mut by_status = Map::new();
        let (status, mut success) = responses::success(&self.doc.success);
        if self.writes_to_layout() {
            success["headers"] = responses::replayed_header();
        }
        by_status.insert(status.to_string(), success);
        if let Some(denial) = &self.doc.denial {
            let response = if self.doc.denial_is_plain {
                responses::success(denial).1
            } else {
                responses::denial(denial)
            };
            by_status.insert(Code::RateLimited.status().to_string(), response);
        }
        for code in self.problems() {
            by_status.insert(code.status().to_string(), responses::problem_reference(code));
        }
        by_status
    }

    fn problems(&self) -> Vec<Code> {
        let mut codes = SHARED_PROBLEMS.map(|problem| problem.code).to_vec();
        // A `GET` writes only if it counts a hit.
        if self.method == Method::GET && self.doc.denial.is_none() {
            codes.retain(|&code| code != Code::OutcomeUnknown);
        }
        if self.writes_to_layout() {
            codes.extend(WRITE_PROBLEMS.map(|problem| problem.code));
        }
        if self.doc.names_days {
            codes.push(Code::OutsideRetention);
        }
        codes
    }
}

fn path_parameter_schema(name: &str, layout: Option<&Layout>) -> Value {
    match (name, layout) {
        ("field" | "flag", Some(layout)) => json!({ "type": "string", "enum": labels(layout) }),
        ("event", None) => {
            json!({ "type": "string", "pattern": "^[a-z][a-z0-9_-]*$", "maxLength": NAME_BYTES_MAX })
        }
        ("reservation", None) => json!({ "type": "string" }),
        ("id", Some(layout)) if layout.definition.ids == Ids::Dense => {
            json!({ "type": "string", "pattern": "^(0|[1-9][0-9]{0,19})$" })
        }
        _ => json!({ "type": "string", "minLength": 1, "maxLength": ID_BYTES_MAX }),
    }
}

fn idempotency_key_parameter() -> Value {
    json!({
        "name": "Idempotency-Key",
        "in": "header",
        "description": "A repeat with the same key gets the first reply, and changes nothing.",
        "schema": { "type": "string", "minLength": 1, "maxLength": IDEMPOTENCY_KEY_BYTES_MAX },
    })
}

/// The name of every value that a request may address.
pub fn labels(layout: &Layout) -> Vec<String> {
    let mut labels = Vec::new();
    for field in layout.fields.iter().filter(|field| !field.retired) {
        labels.extend(field.elements().map(|element| field.label(element.index).into_owned()));
    }
    labels
}
