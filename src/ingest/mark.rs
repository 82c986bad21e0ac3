//! The mark that an ingest holds on the row from before its first chunk write until after its
//! last. No walk clears it, so an ingest that dies with stale values in hand leaves a trace.

use std::sync::Arc;

use crate::app::App;
use crate::dispatch::{self, STAFF_PATIENCE};
use crate::documents::{Target, delete, reads, write};
use crate::error::{Error, Result};
use crate::model::declaration::Declaration;
use crate::model::document::{Digest, Document};
use crate::model::row::{Row, nonce};
use crate::model::stamp::Stamp;
use crate::model::time::Deadline;
use crate::model::token::Token;
use crate::model::work::IngestMark;
use crate::retry::{self, FOR_OURSELVES};

pub(super) struct Hold<'a> {
    pub app: &'a App,
    id: String,
    pub document: Document,
    pub declaration: Arc<Declaration>,
    /// What the next chunks are written with.
    pub stamp: Stamp,
    pub token: Token,
    /// The row's token only rises, so a value that moves and moves back still shows against this.
    first_token: Token,
    pub has_removed: bool,
    /// A chunk write went unanswered, so the mark must stay until that can no longer land.
    pub is_in_doubt: bool,
}

/// Turns a mark whose writes can no longer land into a raised flag. Returns whether there was one.
pub fn expire(app: &App, document: &mut Document, declaration: &Declaration) -> bool {
    let is_over = |mark: &mut IngestMark| app.bound().has_outlived(mark.since, app.now());
    let Some(mark) = document.work.ingest.take_if(is_over) else { return false };
    owe_repair(app, document, declaration, !mark.finished);
    true
}

fn owe_repair(app: &App, document: &mut Document, declaration: &Declaration, is_incomplete: bool) {
    document.work.record_removal();
    if !document.is_gone() {
        document.raise(declaration, None, app.now());
        if is_incomplete {
            document.work.incomplete = true;
            document.set("contentExtracted", false);
        }
    }
}

impl<'a> Hold<'a> {
    pub async fn take(app: &'a App, target: &Target, known: &Document) -> Result<Self> {
        let id = nonce();
        let (document, declaration) = retry::rebuilding(FOR_OURSELVES, || async {
            let mut document = reads::still_for_writing(app, target, known).await?;
            let declaration = app.declared.for_document(&document).await?;
            expire(app, &mut document, &declaration);
            if document.work.ingest.is_some() {
                return Err(Error::Conflict(
                    "another ingest of this document has not ended".into(),
                ));
            }
            if !document.is_flagged() && document.digest(&declaration) != Digest::Outdated {
                document.mint(&declaration, None, app.now());
            } else if document.usable_token(&declaration).is_none() {
                document.raise(&declaration, None, app.now());
            }
            document.work.ingest =
                Some(IngestMark { id: id.clone(), since: app.now(), finished: false });
            Ok((write::put(app, document).await?, declaration))
        })
        .await?;
        let token = document.token().ok_or(Error::LOST)?;
        Ok(Self {
            app,
            id,
            stamp: Stamp::of(&document, &declaration),
            document,
            declaration,
            token,
            first_token: token,
            has_removed: false,
            is_in_doubt: false,
        })
    }

    /// The row or its tombstone, while it still carries this mark.
    async fn read(&self) -> Result<(Document, Arc<Declaration>)> {
        let found =
            write::locate(self.app, self.document.id(), Some(&self.document.partition())).await?;
        let document = found.ok_or(Error::NO_DOCUMENT)?;
        if document.work.ingest.as_ref().is_none_or(|mark| mark.id != self.id) {
            return Err(Error::Busy("the ingest stalled for too long, and was given up".into()));
        }
        let declaration = self.app.declared.for_document(&document).await?;
        Ok((document, declaration))
    }

    /// Takes the row's present values and makes sure that the mark allows writing now.
    pub async fn refresh(&mut self) -> Result<()> {
        let app = self.app;
        let (document, declaration) = retry::rebuilding(FOR_OURSELVES, || async {
            let (mut document, declaration) = self.read().await?;
            if document.is_gone() {
                return Err(Error::NO_DOCUMENT);
            }
            let since = |document: &Document| {
                document.work.ingest.as_ref().map(|m| m.since).unwrap_or_default()
            };
            let is_unraised = document.usable_token(&declaration).is_none();
            if is_unraised || app.bound().needs_renewal(since(&document), app.now()) {
                if is_unraised {
                    document.raise(&declaration, None, app.now());
                }
                document.work.ingest.iter_mut().for_each(|mark| mark.since = app.now());
                document = write::put(app, document).await?;
            }
            let is_fresh = app.bound().allows_sending(since(&document), app.now());
            is_fresh.then_some((document, declaration)).ok_or(Error::LOST)
        })
        .await?;
        self.token = document.token().ok_or(Error::LOST)?;
        self.stamp = Stamp::of(&document, &declaration);
        (self.document, self.declaration) = (document, declaration);
        Ok(())
    }

    /// Records success. Chunks written before the values last moved are left to a walk.
    pub async fn close(self, fields: &Row) -> Result<()> {
        self.end(|document, declaration| {
            document.merge(fields.clone());
            document.work.incomplete = false;
            if document.usable_token(declaration) != Some(self.first_token) {
                document.raise(declaration, None, self.app.now());
            }
            if self.has_removed {
                document.work.record_removal();
            }
            document.work.ingest.iter_mut().for_each(|mark| mark.finished = true);
        })
        .await
    }

    /// Records failure. If that fails too, the mark expires to the same end.
    pub async fn abandon(self, fields: impl Fn(&Document) -> Row) {
        let ended = self.end(|document, declaration| {
            let fields = fields(document);
            document.merge(fields);
            owe_repair(self.app, document, declaration, true);
        });
        if let Err(error) = ended.await {
            tracing::debug!(%error, "a failed ingest was not recorded");
        }
    }

    async fn end(&self, record: impl Fn(&mut Document, &Declaration)) -> Result<()> {
        let ended = retry::rebuilding(FOR_OURSELVES, || async {
            let (mut document, declaration) = self.read().await?;
            if !document.is_gone() {
                record(&mut document, &declaration);
            }
            document.work.ingest.take_if(|_| !self.is_in_doubt);
            document.work.quiet_since = None;
            write::put(self.app, document).await
        })
        .await?;
        if ended.is_gone() {
            delete::purge(self.app, &ended, Deadline::after(STAFF_PATIENCE)).await?;
            return Err(Error::NO_DOCUMENT);
        }
        dispatch::after_write(self.app, &ended).await;
        Ok(())
    }
}
