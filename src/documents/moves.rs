//! Moving a row to another project's partition, in three writes: mark the old row, create the new
//! one, and turn the old one into a stub. Each step can be taken by anyone, any number of times.

use super::find::{self, MOVED_FROM};
use super::write;
use crate::app::App;
use crate::error::{Error, Result};
use crate::model::document::Document;
use crate::model::work::Departure;
use crate::projects;
use crate::store::{Table, unless_lost};

/// The marking write carries every other change in `after`, and commits the move.
pub(super) async fn start(app: &App, before: &Document, mut after: Document) -> Result<Document> {
    let project = after.text("projectId").map(Into::into);
    // A later token in the target partition is what shows that the move has arrived.
    let left_there = find::at(app, after.id(), &after.partition()).await?;
    let declaration = app.declared.for_document(before).await?;
    after.raise(&declaration, left_there.and_then(|row| row.token()), app.now());
    after.work.hide();
    after.work.departure = Some(Departure::MovingTo(project));
    before.partition().assign(&mut after, "projectId");
    let marked = write::put_while_fresh(app, after).await?;
    let moved = write::locate(app, marked.id(), Some(&marked.partition())).await?;
    moved.ok_or(Error::NO_DOCUMENT)
}

pub fn is_half_done(document: &Document) -> bool {
    matches!(document.work.departure, Some(Departure::MovingTo(_)))
        || document.0.contains_key(MOVED_FROM)
}

pub async fn finish(app: &App, marked: Document) -> Result<()> {
    let Some(Departure::MovingTo(project)) = marked.work.departure.clone() else {
        return finish_foreign(app, marked).await;
    };
    let there = find::at(app, marked.id(), &project.clone().into()).await?;
    if there.as_ref().is_none_or(|there| there.token() <= marked.token()) {
        let mut arriving = marked.clone();
        arriving.work.departure = None;
        arriving.set("projectId", project.clone());
        arriving.set("_etag", there.as_ref().map(|stub| stub.etag()));
        // The project may have been narrowed while the row was not yet in it.
        arriving.derive_acl(projects::cap(app, project.as_deref()).await?.as_ref());
        let declaration = app.declared.for_document(&marked).await?;
        arriving.raise(&declaration, None, app.now());
        write::put_while_fresh(app, arriving).await?;
    }
    write::put(app, marked.remains(Departure::MovedTo(project))).await.map(drop)
}

/// Another program creates the new row first, with a marker, and then deletes the old one.
async fn finish_foreign(app: &App, new: Document) -> Result<()> {
    let copies = find::copies(app, new.id()).await?;
    let old = copies.iter().find(|old| find::is_moved_from(&new, old)).cloned();
    let current = find::current(app, copies).await?.remove(new.id());
    let (mut winner, loser) = match old {
        Some(old) if current.is_some_and(|row| row.partition() == old.partition()) => {
            (old, Some(new))
        }
        old => (new, old),
    };
    // The flag first: once the loser is gone, nothing else shows that the chunks may be its.
    winner.work.hide();
    let mut winner = write::raise(app, winner, loser.as_ref().and_then(Document::token)).await?;
    if let Some(loser) = loser {
        app.store.delete(Table::Documents, &loser).await?;
    }
    winner.remove("movedFromEtag");
    if winner.remove(MOVED_FROM).is_some() {
        unless_lost(app.store.put(Table::Documents, &winner.into_row()).await)?;
    }
    Ok(())
}
