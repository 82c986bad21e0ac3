//! Making an id. The store keeps ids unique only within a partition, so this takes a lease on it.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{delete, find, write};
use crate::app::App;
use crate::error::{Error, Result};
use crate::model::document::Document;
use crate::model::row::nonce;
use crate::model::time::{Deadline, Instant};
use crate::retry;
use crate::store::record::Record;

const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default, Serialize, Deserialize)]
struct IdLease {
    project: Option<String>,
    /// `None` while nobody holds it.
    since: Option<Instant>,
    holder: String,
}

/// Writes `document` as a new row, over `tombstone` if the caller found one. Fails as a lost
/// guard if the id has been made meanwhile.
pub async fn insert(
    app: &App,
    mut document: Document,
    tombstone: Option<Document>,
) -> Result<Document> {
    if let Some(tombstone) = tombstone {
        return revive(app, document, &tombstone).await;
    }
    if !document.is_gone() {
        document.record_digest(&*app.declared.recent().await?);
    }
    let leased = retry::waiting(Deadline::after(PATIENCE), || take_lease(app, &document)).await;
    let (lease, is_shared) = leased.map_err(|error| match error {
        lost if lost.is_lost() => Error::Busy("this id is being created in another project".into()),
        other => other,
    })?;
    let created = match find::copies(app, document.id()).await {
        Ok(copies) if copies.is_empty() => write::put_while_fresh(app, document).await,
        found => Err(found.err().unwrap_or(Error::LOST)),
    };
    // A create with no answer, ours or a sharer's, may still land: then the lease must run out.
    let is_settled = !matches!(created, Err(Error::Store(crate::store::StoreError::Failed(_))));
    if is_settled
        && !is_shared
        && let Err(error) = lease.delete(&*app.store).await
    {
        tracing::debug!(%error, "an id lease is left to run out");
    }
    created
}

/// Creators in one partition share the lease, since there the store itself admits only one. So a
/// client's retry need not wait for its first attempt's lease.
async fn take_lease(app: &App, document: &Document) -> Result<(Record<IdLease>, bool)> {
    let mut lease = Record::<IdLease>::load(&*app.store, &format!("id:{}", document.id())).await?;
    let project = document.text("projectId").map(Into::into);
    let is_held =
        lease.value.since.is_some_and(|since| !app.bound().has_outlived(since, app.now()));
    if is_held && lease.value.project != project {
        return Err(Error::LOST);
    }
    let since = lease.value.since.max(Some(app.now()));
    lease.value = IdLease { project, since, holder: nonce() };
    lease.save(&*app.store).await?;
    Ok((lease, is_held))
}

/// The new document carries the token on. It must not inherit the old one's text.
async fn revive(app: &App, mut document: Document, tombstone: &Document) -> Result<Document> {
    let purge = delete::purge(app, tombstone, Deadline::after(PATIENCE)).await?;
    if tombstone.work.ingest.is_some() || !purge.is_complete {
        return Err(Error::Busy("a deleted document with this id is still being removed".into()));
    }
    let mut carried = tombstone.row.clone();
    carried.remove("isDeleted");
    carried.merge(document.row);
    document.row = carried;
    document.work.record_removal();
    document.work.hide();
    write::save(app, tombstone, document).await
}
