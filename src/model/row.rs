//! A stored JSON object, and the key that addresses it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const MAX_ID_BYTES: usize = 255;
/// The index entry under this id says which store filled the index.
pub const OWNER_ID: &str = "restamp-owner";

/// Untyped, so that fields which other programs add survive our writes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Row(pub BTreeMap<String, Value>);

impl Row {
    /// Null for an absent field.
    pub fn get(&self, name: &str) -> &Value {
        self.0.get(name).unwrap_or(&Value::Null)
    }

    pub fn text(&self, name: &str) -> Option<&str> {
        self.get(name).as_str()
    }

    pub fn is(&self, name: &str) -> bool {
        self.get(name).as_bool() == Some(true)
    }

    pub fn strings(&self, name: &str) -> Vec<String> {
        let items = self.get(name).as_array().into_iter().flatten();
        items.filter_map(Value::as_str).map(Into::into).collect()
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        self.0.insert(name.into(), value.into());
    }

    #[must_use]
    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Self {
        self.set(name, value);
        self
    }

    pub fn remove(&mut self, name: &str) -> Option<Value> {
        self.0.remove(name)
    }

    pub fn merge(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn id(&self) -> &str {
        self.text("id").unwrap_or_default()
    }

    pub fn etag(&self) -> &str {
        self.text("_etag").unwrap_or_default()
    }

    /// The document that a chunk or an index entry belongs to.
    pub fn owner(&self) -> &str {
        self.text("documentId").unwrap_or_default()
    }

    #[must_use]
    pub fn without_system_fields(mut self) -> Self {
        for name in ["_etag", "_rid", "_self", "_ts", "_attachments", "_lsn"] {
            self.remove(name);
        }
        self
    }
}

/// Builds a [`Row`] from the inside of a `json!` object.
#[macro_export]
macro_rules! row {
    ($($fields:tt)*) => {
        $crate::model::row::Row::from(::serde_json::json!({ $($fields)* }))
    };
}

impl From<Value> for Row {
    /// Anything but an object has no fields.
    fn from(value: Value) -> Self {
        match value {
            Value::Object(fields) => Self(fields.into_iter().collect()),
            _ => Self::default(),
        }
    }
}

impl From<Row> for Value {
    fn from(row: Row) -> Self {
        Self::Object(row.0.into_iter().collect())
    }
}

/// Cosmos DB keeps a null key, an absent one and `""` in three partitions.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Partition {
    Value(String),
    Null,
    Absent,
}

impl Partition {
    pub fn of(row: &Row, field: &str) -> Self {
        match row.0.get(field) {
            Some(Value::String(value)) => Self::Value(value.clone()),
            Some(_) => Self::Null,
            None => Self::Absent,
        }
    }

    pub fn named(value: &str) -> Self {
        Self::Value(value.into())
    }

    pub fn assign(&self, row: &mut Row, field: &str) {
        match self {
            Self::Value(value) => row.set(field, value.as_str()),
            Self::Null => row.set(field, Value::Null),
            Self::Absent => drop(row.remove(field)),
        }
    }
}

impl From<Option<String>> for Partition {
    fn from(value: Option<String>) -> Self {
        value.map_or(Self::Null, Self::Value)
    }
}

/// Says why `id` cannot name a row. The rules are Cosmos DB's, on every store, so that data moves.
pub fn check_id(id: &str) -> Result<(), String> {
    let fault = if id.is_empty() || id.len() > MAX_ID_BYTES {
        format!("must be 1 to {MAX_ID_BYTES} bytes long")
    } else if id.contains(|c: char| c.is_control() || "/\\?#".contains(c)) {
        "must not hold /, \\, ?, # or a control character".into()
    } else if id.trim() != id {
        "must not start or end with a space".into()
    } else if [".", "..", "scan", OWNER_ID].contains(&id) {
        format!("must not be the reserved word {id:?}")
    } else {
        return Ok(());
    };
    Err(format!("an id {fault}"))
}

/// A random name for something that must differ from every other of its kind.
pub fn nonce() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
