//! Assembles the whole document. Each layout gets a copy of its routes, with its own names.

use std::sync::Arc;

use http::Method;
use serde_json::{Map, Value, json};

use super::operation::DocumentedRoute;
use super::responses;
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

    json!({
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
    })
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
}

impl Assembler {
    fn add_table<Handler>(&mut self, table: &[Route<Handler>], tag: &str, layout: Option<&Layout>) {
        let mut schemas = Schemas::new();
        for route in table {
            let Some(describe) = route.doc else { continue };
            let mut doc = describe();
            schemas.append(&mut doc.schemas);
            if layout.is_some_and(|layout| !has_feature(layout, route.needs)) {
                continue;
            }
            self.add_route(DocumentedRoute {
                // OpenAPI cannot say "any method".
                method: route.method.clone().unwrap_or(Method::GET),
                path: path_in(layout, route.template.text()),
                permission: route.entry.permission,
                tag,
                layout,
                doc,
            });
        }
        self.schemas.extend(schemas);
    }

    fn add_route(&mut self, route: DocumentedRoute) {
        let item = self.paths.entry(&route.path).or_insert_with(|| json!({}));
        item[route.method.as_str().to_lowercase()] = route.operation();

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
