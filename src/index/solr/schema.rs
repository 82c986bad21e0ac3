//! The Solr schema that a declaration needs, as Schema API commands.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::model::column::{Kind, spell};
use crate::model::declaration::Declaration;
use crate::model::layout::{Dataset, Layout};

pub const DATASET: &str = "dataset";
const TEXT: &str = "restamp_text";

/// What a live schema lacks, and where it contradicts us.
pub struct Gap {
    types: Vec<Value>,
    pub fields: Vec<Value>,
    pub conflicts: Vec<String>,
}

impl Gap {
    /// The bodies to post, in order: a type must exist before its fields.
    pub fn commands(&self) -> Vec<Value> {
        let lists = [("add-field-type", &self.types), ("add-field", &self.fields)];
        let needed = lists.into_iter().filter(|(_, list)| !list.is_empty());
        needed.map(|(command, list)| json!({command: list})).collect()
    }

    pub fn conflict_advice(&self) -> String {
        let names = self.conflicts.join(", ");
        format!("The core already has {names} with another type. Use a new, empty core.")
    }
}

pub fn gap(declaration: &Declaration, live: &Value) -> Gap {
    let find = |list: &str, wanted: &Value| {
        let mut definitions = live[list].as_array().into_iter().flatten();
        definitions.find(|definition| definition["name"] == wanted["name"]).cloned()
    };
    let mut gap = Gap {
        types: types().into_iter().filter(|wanted| find("fieldTypes", wanted).is_none()).collect(),
        fields: Vec::new(),
        conflicts: Vec::new(),
    };
    for wanted in fields(declaration) {
        match find("fields", &wanted) {
            None => gap.fields.push(wanted),
            Some(found) if found["type"] == wanted["type"] => {}
            Some(_) => gap.conflicts.push(spell(&wanted["name"])),
        }
    }
    gap
}

fn type_name(kind: Kind) -> &'static str {
    match kind {
        Kind::String => "restamp_string",
        Kind::StringList => "restamp_strings",
        Kind::Number => "restamp_number",
        Kind::Integer => "restamp_integer",
        Kind::Boolean => "restamp_boolean",
        Kind::Date => "restamp_date",
    }
}

fn types() -> Vec<Value> {
    let classes = [
        (Kind::String, "solr.StrField"),
        (Kind::StringList, "solr.StrField"),
        (Kind::Number, "solr.DoublePointField"),
        (Kind::Integer, "solr.LongPointField"),
        (Kind::Boolean, "solr.BoolField"),
        (Kind::Date, "solr.DatePointField"),
    ];
    let column = |(kind, class)| {
        let many = kind == Kind::StringList;
        json!({"name": type_name(kind), "class": class, "docValues": true, "multiValued": many})
    };
    let analyzer = |filters: &[&str]| {
        json!({
            "tokenizer": {"name": "pattern", "pattern": r"[^\p{IsAlphabetic}\p{N}]+"},
            "filters": filters.iter().map(|name| json!({"name": name})).collect_vec(),
        })
    };
    // Each word is indexed as written too, since a typo is seldom one edit from a stem.
    let indexing =
        ["lowercase", "asciiFolding", "keywordRepeat", "snowballPorter", "removeDuplicates"];
    let mut index_analyzer = analyzer(&indexing);
    if let Some(filters) = index_analyzer["filters"].as_array_mut() {
        filters.insert(0, json!({"name": "length", "min": "1", "max": "255"}));
    }
    let text = json!({
        "name": TEXT,
        "class": "solr.TextField",
        "omitPositions": true,
        "indexAnalyzer": index_analyzer,
        "queryAnalyzer": analyzer(&["lowercase", "asciiFolding", "snowballPorter"]),
    });
    classes.into_iter().map(column).chain([text]).collect()
}

/// All stored: an atomic update rebuilds the entry from stored values.
fn fields(declaration: &Declaration) -> Vec<Value> {
    let mut fields = vec![(DATASET.to_owned(), type_name(Kind::String))];
    for dataset in Dataset::BOTH {
        let columns = Layout::new(dataset, declaration).columns;
        fields
            .extend(columns.into_iter().map(|column| (column.name.into(), type_name(column.kind))));
        fields.extend(dataset.text_fields().iter().map(|name| ((*name).into(), TEXT)));
    }
    let define =
        |(name, kind)| json!({"name": name, "type": kind, "indexed": true, "stored": true});
    fields.into_iter().unique().map(define).collect()
}
