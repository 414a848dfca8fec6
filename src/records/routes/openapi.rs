//! Gives each layout its own copy of the record or mask routes in the OpenAPI document, and of each
//! schema that holds values, with the layout's fields as its properties.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Map, Value, json};
use utoipa::ToSchema;
use utoipa::openapi::OpenApi;

use super::paths::public_path;
use super::values::{ConflictMembers, EXAMPLE_FIELD, FieldValue, Number, Sum};
use crate::http::openapi::{
    Document, Operation, SCHEMA_REFERENCE_PREFIX, Schemas, operations_and_schemas, reference_to,
    visit,
};
use crate::http::{Code, Int};
use crate::layouts::cells::Field;
use crate::layouts::definition::Ids;
use crate::layouts::layout::Layout;

/// The schemas that are maps by the name of a field or a parent.
const MAPS: [&str; 6] = ["Values", "DayValues", "Sums", "Amounts", "ParentIds", "NewParents"];

/// `record_routes` and `mask_routes` have the internal paths.
pub fn add_layouts(
    document: &mut Document,
    layouts: &[Arc<Layout>],
    record_routes: OpenApi,
    mask_routes: OpenApi,
) {
    add_shared_parts(document);
    let (records, masks) =
        (operations_and_schemas(record_routes), operations_and_schemas(mask_routes));
    let mut prefixes = BTreeSet::new();
    for layout in layouts {
        // `a_b/c` and `a/b_c` would have the same prefix.
        let mut prefix: String = layout.name().split(['/', '_', '-']).map(capitalized).collect();
        while !prefixes.insert(prefix.clone()) {
            prefix.push('X');
        }
        let (operations, schemas) = if layout.definition.mask { &masks } else { &records };
        add_layout(document, layout, &prefix, operations, schemas);
    }
}

/// Adds the 409 and the 410, and the schemas that only hand-written schemas refer to.
fn add_shared_parts(document: &mut Document) {
    document.add_schema_of::<ConflictMembers>();
    document.add_schema_of::<Int>();
    document.add_schema_of::<Number>();
    document.add_schema_of::<Sum>();
    document.add_schema_of::<FieldValue>();
    let description = "The feed cannot say what has changed since this cursor; start again";
    document.add_problem(Code::CursorExpired, description, None);
    let description = "Refused by a field's bounds or by `expect`; nothing was written";
    let example = json!({ "field": "tips", "value": 255, "min": 0, "max": 255 });
    document.add_problem(
        Code::Overflow,
        description,
        Some((reference_to(&ConflictMembers::name()), example)),
    );
}

/// `prefix` goes before the names of the layout's own schemas.
fn add_layout(
    document: &mut Document,
    layout: &Layout,
    prefix: &str,
    operations: &[Operation],
    schemas: &Schemas,
) {
    let own_names = names_that_hold_values(schemas);
    let own_name = |name: &str| {
        if own_names.contains(name) { format!("{prefix}{name}") } else { name.to_owned() }
    };
    let redirect = |json: &mut Value| {
        visit(json, &mut |value| {
            if let Some(name) = referred_name(value) {
                value["$ref"] = format!("{SCHEMA_REFERENCE_PREFIX}{}", own_name(name)).into();
            }
        })
    };

    let mut needed = Vec::new();
    for operation in operations.iter().filter(|operation| is_of_use(operation, layout)) {
        needed.extend(referred_names(&operation.json));
        let takes_sums = operation_id(operation) == "get_field";
        let labels = labels(layout, takes_sums);
        let mut operation = own_operation(operation.clone(), layout, &labels);
        redirect(&mut operation.json);
        document.add_operation(operation, |name| path_parameter_schema(name, layout, &labels));
    }

    let mut added = BTreeSet::new();
    while let Some(name) = needed.pop() {
        let Some(general) = schemas.get(name).filter(|_| added.insert(name)) else { continue };
        needed.extend(referred_names(general));
        let mut schema = general.clone();
        add_fields(layout, name, &mut schema);
        redirect(&mut schema);
        document.add_schema(own_name(name), schema);
    }
}

fn operation_id(operation: &Operation) -> &str {
    operation.json["operationId"].as_str().unwrap_or_default()
}

fn is_of_use(operation: &Operation, layout: &Layout) -> bool {
    match operation_id(operation) {
        "history" | "batch_history" => layout.definition.daily.is_some(),
        "get_actor" | "add_actor" | "remove_actor" | "list_actors" => layout.definition.total,
        "get_parents" | "set_parents" => !layout.parents.is_empty(),
        "top" => layout.has_ranked_fields(),
        "changes" => layout.definition.changes.is_some(),
        _ => true,
    }
}

fn own_operation(mut operation: Operation, layout: &Layout, labels: &[String]) -> Operation {
    let id = operation_id(&operation).to_owned();
    operation.path = public_path(layout.name(), &operation.path);
    operation.json["operationId"] = format!("{}_{id}", layout.name().replace('/', "_")).into();
    operation.json["tags"] = json!([layout.name()]);

    if let Some(Value::Object(body)) = operation.json.get_mut("requestBody") {
        // Their amount can be in the query, and has a default.
        if id == "increment" || id == "decrement" {
            body.remove("required");
        }
        if let Some(example) = body["content"]["application/json"].get_mut("example")
            && let Some(label) = labels.first()
        {
            let text = example.to_string().replace(EXAMPLE_FIELD, label);
            *example = serde_json::from_str(&text).expect("a field's name needs no escaping");
        }
    }

    // Every write to a layout takes an idempotency key, and no read does.
    if operation.takes_idempotency_key() && id != "set_parents" {
        operation.add_problem(Code::Overflow);
    }
    if id == "changes" {
        operation.add_problem(Code::CursorExpired);
    }
    operation
}

fn path_parameter_schema(name: &str, layout: &Layout, labels: &[String]) -> Option<Value> {
    match name {
        "field" | "flag" => Some(json!({ "type": "string", "enum": labels })),
        "id" if layout.definition.ids == Ids::Dense => {
            Some(json!({ "type": "string", "pattern": "^(0|[1-9][0-9]{0,19})$" }))
        }
        _ => None,
    }
}

/// The name of every value that a request may address. A sum can only be read.
fn labels(layout: &Layout, with_sums: bool) -> Vec<String> {
    let mut labels = Vec::new();
    for field in
        layout.fields.iter().filter(|field| !field.retired && (with_sums || !field.is_sum()))
    {
        labels.extend(field.elements().map(|element| field.label(element.index).into_owned()));
    }
    labels
}

/// The maps, and all that refers to them, however indirectly.
fn names_that_hold_values(schemas: &Schemas) -> BTreeSet<&str> {
    let mut names = BTreeSet::from(MAPS);
    while let Some((name, _)) = schemas.iter().find(|(name, schema)| {
        !names.contains(name.as_str())
            && referred_names(schema).iter().any(|name| names.contains(name))
    }) {
        names.insert(name);
    }
    names
}

fn referred_name(value: &Value) -> Option<&str> {
    value.get("$ref")?.as_str()?.strip_prefix(SCHEMA_REFERENCE_PREFIX)
}

/// The schemas that `value`, or anything inside it, refers to.
fn referred_names(value: &Value) -> Vec<&str> {
    let inside: Vec<_> = match value {
        Value::Object(members) => members.values().flat_map(referred_names).collect(),
        Value::Array(items) => items.iter().flat_map(referred_names).collect(),
        _ => Vec::new(),
    };
    referred_name(value).into_iter().chain(inside).collect()
}

fn capitalized(word: &str) -> String {
    let (first, rest) = word.split_at_checked(1).unwrap_or_default();
    first.to_ascii_uppercase() + rest
}

/// A reply may gain fields with a new version of the layout, so no map forbids others.
fn add_fields(layout: &Layout, name: &str, schema: &mut Value) {
    let all = layout.fields.iter();
    let with_days = all.clone().filter(|field| field.has_history);
    let of_each_parent = |schema: Value| {
        layout.parents.iter().map(|parent| (parent.name.clone(), schema.clone())).collect()
    };
    let (properties, are_required): (Map<_, _>, _) = match name {
        "Values" => (all.map(|field| property(field, "Number")).collect(), true),
        "DayValues" => (with_days.map(|field| property(field, "Number")).collect(), true),
        "Sums" => (with_days.map(|field| property(field, "Sum")).collect(), false),
        "Amounts" => (
            labels(layout, false)
                .into_iter()
                .map(|label| (label, reference_to("Integer")))
                .collect(),
            false,
        ),
        "ParentIds" => (of_each_parent(json!({ "type": "string" })), false),
        "NewParents" => (of_each_parent(json!({ "type": ["string", "integer", "null"] })), false),
        _ => return,
    };
    *schema = json!({ "type": "object", "description": schema["description"] });
    if are_required {
        schema["required"] = properties.keys().cloned().collect();
    }
    schema["properties"] = properties.into();
}

fn property(field: &Field, number: &str) -> (String, Value) {
    let schema = match field.len {
        Some(_) => json!({ "type": "array", "items": reference_to(number) }),
        None => reference_to(number),
    };
    (field.name.clone(), schema)
}
