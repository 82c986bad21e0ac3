//! The JSON Schemas of the OpenAPI description. A document's come from the allow-list and the
//! declaration.

use serde_json::{Map, Value, json};

use crate::model::column::Kind;
use crate::model::declaration::Declaration;
use crate::model::document_fields::{Audience, NEVER_NULL, rules};
use crate::model::row::{MAX_ID_BYTES, Row};
use crate::row;
use crate::status::Status;

pub fn named(schema: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{schema}")})
}

fn of_type(name: &str) -> Value {
    json!({"type": name})
}

fn list(items: &Value) -> Value {
    json!({"type": "array", "items": items})
}

fn object(required: &[&str], properties: Row) -> Value {
    json!({"type": "object", "required": required, "properties": Value::from(properties)})
}

/// Takes no other names, but for the store's own, which are ignored.
fn closed(required: &[&str], properties: Row) -> Value {
    let rules = row! {"additionalProperties": false, "patternProperties": {"^_": {}}};
    let mut schema = Row::from(object(required, properties));
    schema.merge(rules);
    schema.into()
}

fn nullable(kind: Kind) -> Value {
    match kind {
        Kind::String => json!({"type": ["string", "null"]}),
        Kind::StringList => json!({"type": ["array", "null"], "items": {"type": "string"}}),
        Kind::Number => json!({"type": ["number", "null"]}),
        Kind::Integer => json!({"type": ["integer", "null"]}),
        Kind::Boolean => json!({"type": ["boolean", "null"]}),
        Kind::Date => json!({"type": ["string", "null"], "format": "date-time"}),
    }
}

fn documents(declaration: &Declaration, audience: Audience) -> Row {
    let mut fields = Row::default();
    for (name, rule) in rules(declaration).filter(|(_, rule)| rule.audience <= audience) {
        let settable =
            |kind| if NEVER_NULL.contains(&name) { of_type("boolean") } else { nullable(kind) };
        fields.set(name, rule.kind.map_or(json!({"readOnly": true}), settable));
    }
    let id_or_null = json!({"anyOf": [named("Id"), of_type("null")]});
    let mut new = fields.clone();
    new.merge(row! {
        "id": id_or_null,
        "projectId": id_or_null,
        "read": nullable(Kind::StringList),
        "displayName": {"type": "string", "pattern": r"\S"},
    });
    row! {
        "NewDocument": closed(&["displayName"], new),
        "DocumentFields": closed(&[], fields.clone().with("read", json!({"readOnly": true}))),
        "Document": object(&["id"], fields),
        "Documents": list(&named("Document")),
    }
}

fn requests() -> Row {
    let (text, extraction) = (of_type("string"), json!({"type": ["object", "null"]}));
    let words = json!({"type": "string", "pattern": r"\S"});
    let to_level_4 = row! {"level": {"const": 4}, "confirm": {"const": true}, "reason": words};
    let published =
        json!({"description": "true or \"true\" is level 4, and anything else level 2"});
    let project = row! {
        "name": nullable(Kind::String),
        "read": nullable(Kind::StringList),
        "id": {"readOnly": true},
        "eagleId": {"readOnly": true},
        "isPublished": {"readOnly": true},
    };
    let push = row! {
        "doc": object(&["_id"], row! {"_id": text}),
        "labels": {"description": "Names for the four list references"},
        "pushedAt": nullable(Kind::Number),
    };
    row! {
        "ProjectFields": closed(&[], project),
        "Level": {"anyOf": [
            object(&["level"], row! {"level": {"enum": [1, 2, 3]}}),
            object(&["level", "confirm", "reason"], to_level_4),
        ]},
        "Published": object(&[], row! {"isPublished": published}),
        "Move": object(&["projectId"], row! {"projectId": named("Id")}),
        "Ingest": {"anyOf": [
            object(&["markdown"], row! {"markdown": text, "extraction": extraction}),
            object(&["error"], row! {"error": words, "extraction": extraction}),
        ]},
        "Push": object(&["doc"], push),
    }
}

fn answers() -> Row {
    let (text, count, flag) = (of_type("string"), of_type("integer"), of_type("boolean"));
    let counts =
        Row::from(json!(Status::default())).0.into_iter().filter(|(_, value)| value.is_number());
    let counts: Map<_, _> = counts.map(|(name, _)| (name, count.clone())).collect();
    let project = row! {"id": text, "name": nullable(Kind::String), "isPublished": flag};
    let chunk = row! {"chunkId": text, "documentId": text, "pageNumber": count, "content": text};
    let chunks = row! {"count": count, "items": list(&object(&["chunkId"], chunk))};
    let deletion = row! {"deleted": named("Document"), "purged": flag, "removedChunks": count};
    let ingested = row! {"id": text, "chunks": count, "streamed": flag, "recordedError": flag};
    let pushed =
        row! {"id": text, "action": {"enum": ["upsert", "delete"]}, "ok": flag, "ignored": text};
    let found = row! {
        "searchResults": list(&object(&["_id"], row! {"_id": text})),
        "count": count,
        "meta": list(&of_type("object")),
    };
    row! {
        "Object": of_type("object"),
        "Error": object(&["error"], row! {"error": text, "code": text}),
        "Project": object(&["id", "isPublished"], project),
        "Deletion": object(&["deleted", "purged"], deletion),
        "Ingested": object(&["id", "chunks"], ingested),
        "Chunks": object(&["items", "count"], chunks),
        "Pushed": object(&[], pushed),
        "Search": list(&object(&["searchResults", "count", "meta"], found)),
        "Status": object(&["pending", "ingesting", "indexBehind"], Value::Object(counts).into()),
    }
}

pub fn all(declaration: &Declaration, audience: Audience) -> Row {
    let id = json!({"type": "string", "minLength": 1, "maxLength": MAX_ID_BYTES, "pattern": r"^[^/\\?#]+$"});
    let parts = [documents(declaration, audience), requests(), answers()];
    Row(parts.into_iter().flat_map(|part| part.0).collect()).with("Id", id)
}
