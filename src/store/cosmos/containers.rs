//! The containers, with the paths that must be indexed.

use serde_json::{Value, json};

use crate::store::Table;

pub const CHUNKS: &str = "chunks";

pub struct Container {
    pub name: &'static str,
    pub partition_field: &'static str,
    /// What our queries filter on.
    pub needed_paths: &'static [&'static str],
}

pub fn all() -> Vec<Container> {
    let tables = Table::ALL.map(|table| Container {
        name: table.name(),
        partition_field: table.partition_field(),
        needed_paths: match table {
            Table::Documents => {
                &["/projectId/?", "/parentFieldsPending/?", "/work/state/?", "/contentExtracted/?"]
            }
            Table::Projects => &["/eagleId/?", "/work/state/?"],
            Table::Notifications | Table::ApiKeys | Table::Records => &[],
        },
    });
    let chunks =
        Container { name: CHUNKS, partition_field: "documentId", needed_paths: &["/documentId/?"] };
    tables.into_iter().chain([chunks]).collect()
}

impl Container {
    pub fn partition_path(&self) -> String {
        format!("/{}", self.partition_field)
    }

    /// As Bicep and the REST API take it.
    pub fn definition(&self) -> Value {
        let included: Vec<_> = self.needed_paths.iter().map(|path| json!({"path": path})).collect();
        json!({
            "id": self.name,
            "partitionKey": {"paths": [self.partition_path()], "kind": "Hash", "version": 2},
            "indexingPolicy": {
                "indexingMode": "consistent",
                "automatic": true,
                "includedPaths": included,
                "excludedPaths": [{"path": "/*"}],
            },
        })
    }
}
