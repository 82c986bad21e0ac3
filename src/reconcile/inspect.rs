//! One look at some documents, their chunk rows and their index entries. Nothing here writes.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::report::Drift;
use crate::app::App;
use crate::documents::find::{self, Documents};
use crate::error::Result;
use crate::model::column::DOCUMENT_ID;
use crate::model::declaration::Declaration;
use crate::model::document::{Digest, Document};
use crate::model::filter::{Comparison, Filter};
use crate::model::layout::{Dataset, Layout};
use crate::model::row::OWNER_ID;
use crate::projects;
use crate::store::{Condition, Span};
use crate::sync::compare::Stored;
use crate::sync::{self, state};

/// Of 1,000 each: more than the largest document has.
const ORPHAN_ROUNDS: usize = 40;
const BACKLOG_PAGES: usize = 60;

#[derive(Default)]
pub struct Findings {
    pub drift: Drift,
    pub chunks: u64,
    pub above_project: BTreeSet<String>,
    /// Documents whose chunk rows need a walk, or that show unfinished work.
    pub to_walk: Documents,
    /// Documents with stale or missing entries, whether or not those count as drift.
    pub to_push: BTreeSet<String>,
    /// Ids with orphaned chunk rows or entries.
    pub with_orphans: BTreeSet<String>,
    /// Why some of the drift could not be counted.
    pub blind_spot: Option<&'static str>,
}

/// With a `span`, also finds the chunks and entries of ids in it that have no row.
pub async fn inspect(app: &App, documents: Documents, span: Option<&Span>) -> Result<Findings> {
    // Before the index is read: whatever is pushed from here on shows as a change after it.
    let synced = state::load(app).await?.value;
    let newest = documents.values().map(Document::declared_version).max().unwrap_or(0);
    let declaration = app.declared.at_least(newest).await?;
    let mut findings = Findings::default();
    let unfinished = documents.iter().filter(|(_, document)| document.is_in_flight());
    findings.to_walk.extend(unfinished.map(|(id, document)| (id.clone(), document.clone())));
    let known = documents.keys().cloned().collect_vec();
    let stored = Stored::read(app, &declaration, documents).await?;
    findings.chunks = stored.heads.len() as u64;

    let mut in_store = store_drift(app, &declaration, &stored, &mut findings).await?;
    if let Some(span) = span {
        stray_chunks(app, span, &known, &mut in_store).await?;
    }
    let scope = span.map_or_else(|| Filter::one_of(DOCUMENT_ID, known.iter().cloned()), within);
    let mut in_index = index_drift(app, &declaration, &stored, &scope, &mut findings).await?;

    // A row that is not as it was read, or that was not read at all, had work in flight.
    let now =
        find::many(app, in_store.keys().chain(in_index.keys()).cloned().collect_vec()).await?;
    let is_at_rest = |id: &str| match (stored.documents.get(id), now.get(id)) {
        (Some(before), Some(now)) => before.etag() == now.etag() && !now.is_in_flight(),
        (before, now) => before.is_none() && now.is_none(),
    };
    if !in_index.is_empty() {
        let backlog = sync::backlog(app, &synced, BACKLOG_PAGES).await?;
        in_index.retain(|id, _| backlog.is_all && !backlog.documents.contains(id));
        if !backlog.is_all {
            findings.blind_spot = Some("the sync is too far behind to tell drift from lag");
        }
    }
    for (id, drift) in &mut in_index {
        // The sync and the sweep are seeing to those.
        if now.get(id).is_some_and(|row| row.work.removing) {
            drift.orphaned_entries = 0;
        }
    }
    for (id, drift) in in_store.into_iter().chain(in_index).filter(|(id, _)| is_at_rest(id)) {
        findings.drift += drift;
        if drift.orphaned_chunks + drift.orphaned_entries > 0 {
            findings.with_orphans.insert(id);
        }
    }
    Ok(findings)
}

fn within(span: &Span) -> Filter {
    let compare =
        |comparison, id: &String| Filter::Compare(DOCUMENT_ID, comparison, id.as_str().into());
    let above = compare(Comparison::Above, &span.after);
    Filter::all(
        [above].into_iter().chain(span.through.iter().map(|id| compare(Comparison::AtMost, id))),
    )
}

type ByDocument = BTreeMap<String, Drift>;

async fn store_drift(
    app: &App,
    declaration: &Declaration,
    stored: &Stored,
    findings: &mut Findings,
) -> Result<ByDocument> {
    let parents =
        stored.documents.values().filter_map(Document::project_id).unique().map(Into::into);
    let parents = projects::select(app, Condition::Ids(parents.collect())).await?;
    let parents: BTreeMap<_, _> = parents.iter().map(|project| (project.id(), project)).collect();
    let stale = stored.stale_chunks(declaration);
    let mut drift = ByDocument::new();
    for (id, document) in &stored.documents {
        let parent = document.project_id().and_then(|id| parents.get(id));
        let parent = parent.filter(|project| !project.work.deriving && !project.work.rechecking);
        let is_above = parent.is_some_and(|project| document.acl().exceeds(&project.acl()));
        let stale_chunks = stale.get(id.as_str()).copied().unwrap_or(0);
        if is_above {
            findings.above_project.insert(id.clone());
        }
        if is_above || stale_chunks > 0 {
            drift.insert(
                id.clone(),
                Drift { above_project: is_above.into(), stale_chunks, ..Drift::default() },
            );
        }
        if is_above || stale_chunks > 0 || document.digest(declaration) == Digest::Outdated {
            findings.to_walk.insert(id.clone(), document.clone());
        }
    }
    Ok(drift)
}

async fn stray_chunks(
    app: &App,
    span: &Span,
    known: &[String],
    drift: &mut ByDocument,
) -> Result<()> {
    let mut seen = [known, &[OWNER_ID.into()]].concat();
    for _ in 0..ORPHAN_ROUNDS {
        let owners = app.store.stray_owners(span, &seen).await?;
        if owners.is_empty() {
            break;
        }
        for some in owners.chunks(50) {
            for head in app.store.chunk_heads(some, &["documentId".into()]).await? {
                drift.entry(head.owner().into()).or_default().orphaned_chunks += 1;
            }
        }
        seen.extend(owners);
    }
    Ok(())
}

async fn index_drift(
    app: &App,
    declaration: &Declaration,
    stored: &Stored,
    scope: &Filter,
    findings: &mut Findings,
) -> Result<ByDocument> {
    let mut drift = ByDocument::new();
    for dataset in Dataset::BOTH {
        let layout = Layout::new(dataset, declaration);
        for mismatch in stored.mismatches(app, &layout).await? {
            findings.to_push.insert(mismatch.owner.clone());
            let counts = drift.entry(mismatch.owner).or_default();
            *(if mismatch.is_missing {
                &mut counts.missing_entries
            } else {
                &mut counts.stale_entries
            }) += 1;
        }
        let orphans = stored.orphans(dataset, scope.clone());
        let owners = app.index.owners(&layout, &[], &orphans, ORPHAN_ROUNDS).await?;
        if !owners.complete {
            findings.blind_spot = Some("there are more orphaned entries than one run takes on");
        }
        for (owner, count) in owners.counts {
            drift.entry(owner).or_default().orphaned_entries += count;
        }
    }
    Ok(drift)
}
