//! Assembles the whole document. Each layout gets a copy of its routes, with its own names.

use std::collections::BTreeSet;
use std::sync::Arc;

use http::Method;
use serde_json::{Map, Value, json};

use super::operation::DocumentedRoute;
use super::responses;
use super::typed::Specializer;
use crate::domain::layout::Layout;
use crate::http::problem::ProblemDocument;
use crate::http::records::refusals::ConflictMembers;
use crate::http::records::values::{FieldValue, Number, Sum};
use crate::http::route_doc::{Schemas, register};
use crate::http::routes::{AUDIENCES, MASKS, OPERATIONS, RATE_LIMITS, RECORDS, RESERVATIONS};
use crate::http::routing::route::{LayoutFeature, Route};
use crate::http::wire::Int;
use crate::inbound::token::TOKEN_HEADER;

/// The order in which the OpenAPI specification lists the methods of a path.
const METHOD_ORDER: [&str; 5] = ["get", "put", "post", "delete", "patch"];

pub fn document<'a>(layouts: impl IntoIterator<Item = &'a Arc<Layout>>) -> Value {
    let mut assembler = Assembler::default();
    assembler.schemas.extend(shared_schemas());
    for layout in layouts {
        let table = if layout.definition.mask { &MASKS } else { &RECORDS };
        assembler.add_table(table, layout.name(), Some(layout));
    }
    assembler.add_table(&RATE_LIMITS, "rate limits", None);
    assembler.add_table(&RESERVATIONS, "reservations", None);
    assembler.add_table(&AUDIENCES, "audiences", None);
    assembler.add_table(&OPERATIONS, "operations", None);

    let mut document = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "tallybit",
            "description": env!("CARGO_PKG_DESCRIPTION"),
            "version": env!("CARGO_PKG_VERSION"),
        },
        "security": [{}, { "bearer": [] }, { "header": [] }],
        "paths": assembler.paths,
        "components": {
            "schemas": assembler.schemas,
            "responses": responses::shared_problems(),
            "securitySchemes": {
                "bearer": { "type": "http", "scheme": "bearer" },
                "header": { "type": "apiKey", "in": "header", "name": TOKEN_HEADER },
            },
        },
    });
    widen_integers(&mut document);
    document
}

/// utoipa calls a `u32` an `int32`, and a client that believes it overflows at half the range.
fn widen_integers(value: &mut Value) {
    if value.get("format").is_some_and(|format| format == "int32") {
        value["format"] = "int64".into();
    }
    match value {
        Value::Object(members) => members.values_mut().for_each(widen_integers),
        Value::Array(items) => items.iter_mut().for_each(widen_integers),
        _ => {}
    }
}

/// The schemas that problems and hand-written schemas refer to, which no route would bring in.
fn shared_schemas() -> Schemas {
    let mut schemas = Schemas::new();
    register::<ProblemDocument>(&mut schemas);
    register::<ConflictMembers>(&mut schemas);
    register::<Int>(&mut schemas);
    register::<Number>(&mut schemas);
    register::<Sum>(&mut schemas);
    register::<FieldValue>(&mut schemas);
    schemas
}

#[derive(Default)]
struct Assembler {
    paths: Map<String, Value>,
    schemas: Map<String, Value>,
    /// What each layout puts before the names of its schemas.
    prefixes: BTreeSet<String>,
}

impl Assembler {
    fn add_table<Handler>(&mut self, table: &[Route<Handler>], tag: &str, layout: Option<&Layout>) {
        let mut schemas = Schemas::new();
        let mut routes = Vec::new();
        for route in table {
            let Some(describe) = route.doc else { continue };
            if layout.is_some_and(|layout| !has_feature(layout, route.needs)) {
                continue;
            }
            let mut doc = describe();
            schemas.append(&mut doc.schemas);
            routes.push(DocumentedRoute {
                // OpenAPI cannot say "any method".
                method: route.method.clone().unwrap_or(Method::GET),
                path: path_in(layout, route.template.text()),
                permission: route.entry.permission,
                tag,
                layout,
                doc,
            });
        }

        let mut operations: Vec<_> = routes.iter().map(DocumentedRoute::operation).collect();
        if let Some(layout) = layout {
            let specializer = Specializer::new(layout, &schemas, &mut self.prefixes);
            operations.iter_mut().for_each(|operation| specializer.redirect_references(operation));
            schemas = specializer.schemas(layout, schemas);
        }
        for (route, operation) in routes.iter().zip(operations) {
            self.add_operation(route, operation);
        }
        self.schemas.extend(schemas);
    }

    fn add_operation(&mut self, route: &DocumentedRoute, operation: Value) {
        let item = self.paths.entry(&route.path).or_insert_with(|| json!({}));
        item[route.method.as_str().to_lowercase()] = operation;

        let mut ordered = json!({});
        for method in METHOD_ORDER {
            if let Some(operation) = item.get_mut(method) {
                ordered[method] = operation.take();
            }
        }
        *item = ordered;
    }
}

fn has_feature(layout: &Layout, feature: Option<LayoutFeature>) -> bool {
    match feature {
        Some(LayoutFeature::Daily) => layout.definition.daily.is_some(),
        Some(LayoutFeature::Total) => layout.definition.total,
        Some(LayoutFeature::Ranked) => layout.has_ranked_fields(),
        None => true,
    }
}

fn path_in(layout: Option<&Layout>, template: &str) -> String {
    let Some(layout) = layout else { return template.to_owned() };
    let record = layout.name().replace('/', "/{id}/");
    template.replace("{record}", &record).replace("{layout}", layout.name())
}
