//! The index, data source and indexer definitions that a declaration needs.

use itertools::Itertools;
use serde_json::{Value, json};

use super::translate::field;
use crate::model::column::{CHUNK_ID, Column, DOCUMENT_ID, Kind, NAME_SORT, READ, VERSION, spell};
use crate::model::layout::{CONTENT, Dataset, Layout};

const FLAGS: [&str; 6] =
    ["key", "searchable", "filterable", "sortable", "facetable", "retrievable"];

#[derive(Clone, Debug)]
pub struct Names {
    pub chunks: String,
    pub documents: String,
}

impl Names {
    pub fn of(&self, dataset: Dataset) -> &str {
        match dataset {
            Dataset::Chunks => &self.chunks,
            Dataset::Documents => &self.documents,
        }
    }
}

/// A field with the named flags on and every other off.
fn define(name: &str, kind: &str, on: &[&str]) -> Value {
    let mut definition = json!({"name": name, "type": kind});
    for flag in FLAGS {
        definition[flag] = on.contains(&flag).into();
    }
    definition
}

fn column(layout: &Layout, column: &Column) -> Value {
    let kind = match column.kind {
        Kind::String => "Edm.String",
        Kind::StringList => "Collection(Edm.String)",
        Kind::Number => "Edm.Double",
        Kind::Integer if *column == VERSION || column.name == "pageNumber" => "Edm.Int32",
        Kind::Integer => "Edm.Int64",
        Kind::Boolean => "Edm.Boolean",
        Kind::Date => "Edm.DateTimeOffset",
    };
    let of_documents = layout.dataset == Dataset::Documents;
    let flags = [
        ("retrievable", true),
        ("filterable", true),
        ("key", of_documents && *column == DOCUMENT_ID),
        ("sortable", of_documents && column.kind != Kind::StringList),
        ("facetable", layout.facets.iter().any(|name| *name == column.name)),
    ];
    let on = flags.iter().filter(|(_, on)| *on).map(|(flag, _)| *flag).collect_vec();
    define(field(layout.dataset, &column.name), kind, &on)
}

pub fn index(names: &Names, layout: &Layout) -> Value {
    let key = define("id", "Edm.String", &["key", "retrievable"]);
    let key = (layout.dataset == Dataset::Chunks).then_some(key);
    let text = layout.dataset.text_fields().iter().map(|name| {
        let mut text = define(name, "Edm.String", &["searchable", "retrievable"]);
        text["analyzer"] = "en.microsoft".into();
        text
    });
    let columns = layout.columns.iter().map(|each| column(layout, each));
    json!({"name": names.of(layout.dataset), "fields": key.into_iter().chain(columns).chain(text).collect_vec()})
}

/// The chunk columns that an indexer's query must select.
pub fn source_columns(layout: &Layout) -> impl Iterator<Item = &str> {
    let copied = layout.columns.iter().filter(|column| **column != CHUNK_ID);
    copied.map(|column| column.name.as_ref()).chain([CONTENT])
}

/// For those who still fill the chunks index with the service's own indexer.
pub fn data_source(names: &Names, layout: &Layout) -> Value {
    let columns = source_columns(layout).map(|name| format!("c[\"{name}\"]")).join(", ");
    let query = format!(
        "SELECT c.id, c.id AS chunkId, {columns}, c._ts FROM c \
         WHERE c._ts >= @HighWaterMark ORDER BY c._ts"
    );
    json!({
        "name": format!("{}-source", names.chunks),
        "type": "cosmosdb",
        "credentials": {"connectionString": "ResourceId=<account>;Database=<database>;IdentityAuthType=AccessToken"},
        "container": {"name": "chunks", "query": query},
        "dataChangeDetectionPolicy": {
            "@odata.type": "#Microsoft.Azure.Search.HighWaterMarkChangeDetectionPolicy",
            "highWaterMarkColumnName": "_ts",
        },
    })
}

pub fn indexer(names: &Names) -> Value {
    json!({
        "name": format!("{}-indexer", names.chunks),
        "dataSourceName": format!("{}-source", names.chunks),
        "targetIndexName": names.chunks,
        "disabled": true,
        "schedule": {"interval": "PT5M"},
        "parameters": {"configuration": {"assumeOrderByHighWaterMarkColumn": true}},
        "fieldMappings": [{
            "sourceFieldName": "id",
            "targetFieldName": "id",
            "mappingFunction": {"name": "base64Encode"},
        }],
    })
}

#[derive(Default)]
pub struct Gap {
    pub missing: Vec<Value>,
    /// Fields that cannot serve us without a rebuild.
    conflicts: Vec<String>,
    /// Flags whose lack only fails the searches that use them.
    pub limits: Vec<String>,
}

impl Gap {
    pub fn conflict_advice(&self) -> Option<String> {
        (!self.conflicts.is_empty()).then(|| {
            let conflicts = self.conflicts.join("; ");
            format!("{conflicts}. Name a new index and run `restamp schema --apply`: it is refilled from the store.")
        })
    }
}

pub fn gap(wanted: &Value, live: &Value) -> Gap {
    let fields = |index: &Value| index["fields"].as_array().cloned().unwrap_or_default();
    let (live, mut gap) = (fields(live), Gap::default());
    for wanted in fields(wanted) {
        let name = spell(&wanted["name"]);
        let Some(found) = live.iter().find(|found| found["name"] == name) else {
            gap.missing.push(wanted);
            continue;
        };
        let (kind, found_kind) = (spell(&wanted["type"]), spell(&found["type"]));
        let holds_integers =
            ["Edm.Int32", "Edm.Int64", "Edm.Double"].contains(&found_kind.as_str());
        if kind != found_kind && !(kind.starts_with("Edm.Int") && holds_integers) {
            gap.conflicts.push(format!("{name} is {found_kind}, not {kind}"));
        }
        for flag in FLAGS.into_iter().filter(|flag| wanted[flag] == true && found[flag] != true) {
            let scopes = [CHUNK_ID, DOCUMENT_ID, READ, VERSION].iter().any(|c| c.name == name)
                || ["id", "projectId"].contains(&name.as_str())
                || wanted["facetable"] == true;
            let orders = name == "id" || name == NAME_SORT.name;
            let is_needed = match flag {
                "filterable" => scopes,
                "sortable" => orders,
                "retrievable" => name != CONTENT,
                _ => flag != "facetable",
            };
            let list = if is_needed { &mut gap.conflicts } else { &mut gap.limits };
            list.push(format!("{name} is not {flag}"));
        }
    }
    gap
}
