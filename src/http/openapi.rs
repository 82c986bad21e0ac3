//! The OpenAPI description, made from the route table, the field allow-list and the declaration
//! in force, as the caller may see them.

use axum::Json;
use serde_json::{Map, Value, json};

use super::extract::Call;
use super::routes::{self, Route};
use super::schemas::{self, named};
use crate::error::Result;
use crate::model::declaration::Declaration;
use crate::model::document_fields::Audience;

const ERRORS: [(u16, &str); 8] = [
    (400, "Bad input. The error names the cause, and nothing has changed"),
    (401, "A missing or bad credential"),
    (403, "The caller's roles do not allow it"),
    (404, "Missing, or hidden from the caller"),
    (409, "It conflicts with the stored state or with another writer"),
    (413, "Over a stated limit"),
    (502, "The search index failed"),
    (503, "Try again later"),
];

pub async fn serve(call: Call) -> Result<Json<Value>> {
    let (audience, declaration) =
        (call.anyone().await?.audience(), call.app.declared.recent().await?);
    let mut paths = json!({});
    for route in routes::all() {
        if let Some(answer) = route.answer {
            let method = route.method.as_str().to_lowercase();
            paths[format!("/api/{}", route.path)][method] =
                operation(&route, answer, &declaration, audience);
        }
    }
    Ok(Json(json!({
        "openapi": "3.1.0",
        "info": {"title": "restamp", "version": env!("CARGO_PKG_VERSION"), "description": env!("CARGO_PKG_DESCRIPTION")},
        "paths": paths,
        "components": {
            "schemas": schemas::all(&declaration, audience),
            "securitySchemes": {
                "key": {"type": "apiKey", "in": "header", "name": "X-Api-Key"},
                "token": {"type": "http", "scheme": "bearer", "bearerFormat": "JWT"},
            },
        },
    })))
}

fn operation(
    route: &Route,
    (status, answer): (u16, &str),
    declaration: &Declaration,
    audience: Audience,
) -> Value {
    let content = |schema| json!({"application/json": {"schema": named(schema)}});
    let outcomes = ERRORS
        .into_iter()
        .map(|(status, text)| (status, text, "Error"))
        .chain([(status, "Done", answer)]);
    let responses = outcomes.map(|(status, text, schema)| {
        (status.to_string(), json!({"description": text, "content": content(schema)}))
    });
    let id = route
        .path
        .contains("{id}")
        .then(|| json!({"name": "id", "in": "path", "required": true, "schema": named("Id")}));
    let query = route.query.iter().flat_map(|name| parameters(name, declaration, audience));
    let anonymous = route.is_open.then(|| json!({}));
    let security = [json!({"key": []}), json!({"token": []})].into_iter().chain(anonymous);
    let mut operation = json!({
        "summary": route.summary,
        "security": security.collect::<Value>(),
        "parameters": id.into_iter().chain(query).collect::<Value>(),
        "responses": responses.collect::<Map<_, _>>(),
    });
    if let Some(body) = route.body {
        operation["requestBody"] = json!({"required": true, "content": content(body)});
    }
    if route.body == Some("Ingest") {
        let lines = json!({"type": "string", "description": "An object, then one JSON string of Markdown a line"});
        operation["requestBody"]["content"]["application/x-ndjson"] = json!({"schema": lines});
    }
    operation
}

fn parameters(name: &str, declaration: &Declaration, audience: Audience) -> Vec<Value> {
    let parameter = |name: &str, schema: Value| json!({"name": name, "in": "query", "required": name == "dataset", "schema": schema});
    let text = |name: &str| parameter(name, json!({"type": "string"}));
    match name {
        "page" | "pageSize" => vec![parameter(name, json!({"type": "integer", "minimum": 1}))],
        "extracted" | "force" => vec![parameter(name, json!({"type": "boolean"}))],
        "search" => {
            let fields = declaration.fields.iter().filter(|field| field.visible_to <= audience);
            let facets: Vec<_> =
                fields.clone().filter(|field| field.facet).map(|field| &field.key).collect();
            let typed = [
                parameter("dataset", json!({"enum": ["DocumentChunk", "Document"]})),
                parameter("pageNum", json!({"type": "integer"})),
                parameter(
                    "pageSize",
                    json!({"type": "integer", "minimum": 0, "maximum": crate::search::request::MAX_PAGE_SIZE}),
                ),
                parameter("prefix", json!({"type": "boolean"})),
                parameter("facets", json!({"type": "array", "items": {"enum": facets}})),
            ];
            let filters = fields.map(|field| text(&format!("and[{}]", field.key)));
            typed
                .into_iter()
                .chain(["keywords", "project", "sortBy", "docIds"].map(text))
                .chain(filters)
                .collect()
        }
        _ => vec![text(name)],
    }
}
