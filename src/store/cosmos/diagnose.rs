//! Checks of a live account, for `restamp doctor`.

use std::sync::Arc;

use azure_data_cosmos::models::IndexingPolicy;
use itertools::Itertools;

use super::Cosmos;
use super::containers::{self, Container};
use crate::check::Check;
use crate::model::row::OWNER_ID;
use crate::row;
use crate::store::{ChunkWrite, Result, Store, StoreError};

pub async fn run(store: &Cosmos) -> Vec<Check> {
    let mut checks = Vec::new();
    for container in containers::all() {
        let advice = inspect(store, &container).await.unwrap_or_else(|error| {
            Some(format!(
                "{error}. Create the container as `restamp schema` prints it, and give this \
                 identity the role Cosmos DB Built-in Data Contributor."
            ))
        });
        checks.push(Check::new(format!("Cosmos container {}", container.name), advice));
    }
    let advice = match stale_patch_is_refused(store).await {
        Ok(true) => None,
        Ok(false) => Some(
            "The service applied a batched patch with a stale etag. Re-stamps are not safe on \
             this account: stop writing, and report it."
                .into(),
        ),
        Err(error) => Some(format!("{error}. This identity must be able to write chunks.")),
    };
    checks.push(Check::new("Cosmos refuses a batched patch with a stale etag", advice));
    checks
}

async fn inspect(store: &Cosmos, container: &Container) -> Result<Option<String>> {
    let found = store.client.describe(container.name).await?;
    let wanted = container.partition_path();
    if found.properties.partition_key.paths() != [wanted.as_str()] {
        return Ok(Some(format!("Its partition key must be {wanted}: create it anew.")));
    }
    let policy = found.properties.indexing_policy.as_ref();
    let paths = container.needed_paths.iter();
    let missing = paths.filter(|path| policy.is_some_and(|p| !is_indexed(path, p))).join(", ");
    Ok(if !missing.is_empty() {
        Some(format!("Add {missing} to its indexing policy's includedPaths."))
    } else if found.index_progress < 100 {
        let progress = found.index_progress;
        Some(format!("Its index is {progress}% rebuilt and queries answer short: wait for 100%."))
    } else {
        None
    })
}

/// The most precise rule that covers a path decides.
fn is_indexed(path: &str, policy: &IndexingPolicy) -> bool {
    let precision = |rules: &[azure_data_cosmos::models::PropertyPath]| {
        let rules = rules.iter().map(|rule| rule.path.replace('"', ""));
        let covers = |rule: &String| {
            rule == path || rule.strip_suffix('*').is_some_and(|start| path.starts_with(start))
        };
        rules.filter(covers).map(|rule| rule.len()).max()
    };
    precision(&policy.included_paths) >= precision(&policy.excluded_paths)
}

/// The scratch chunk belongs to a reserved id, so the sync and the reconcile pass it over.
async fn stale_patch_is_refused(store: &Cosmos) -> Result<bool> {
    let id = format!("{OWNER_ID}::doctor");
    let write = |write| store.write_chunks(OWNER_ID, vec![write]);
    let etag = || async {
        let found = store.chunks(OWNER_ID, std::slice::from_ref(&id)).await?.pop();
        found.map(|row| row.etag().to_owned()).ok_or(StoreError::Lost)
    };
    let patch =
        |etag| ChunkWrite::Patch { id: id.clone(), etag, fields: Arc::new(row! {"patched": true}) };
    write(ChunkWrite::Put(row! {"id": id, "documentId": OWNER_ID, "read": ["compliance"]})).await?;
    let first = etag().await?;
    write(patch(first.clone())).await?;
    let stale = crate::store::unless_lost(write(patch(first)).await);
    let etag = etag().await?;
    write(ChunkWrite::Delete { id: id.clone(), etag }).await?;
    Ok(stale?.is_none())
}
