//! Brings chosen documents' entries in line with the store as it is now.

use std::collections::BTreeSet;

use futures::{StreamExt, stream};
use itertools::Itertools;

use super::compare::{Mismatch, Stored};
use super::pass::Pass;
use super::state::Doubt;
use crate::documents::find;
use crate::error::Result;
use crate::index::{Edit, MAX_HITS, Query};
use crate::model::column::DOCUMENT_ID;
use crate::model::filter::Filter;
use crate::model::layout::{Dataset, Layout};

const READS_AT_ONCE: usize = 16;
const CHUNKS_PER_READ: usize = 250;
const EDITS_PER_PUSH: usize = 2_000;

#[derive(Clone, Copy)]
pub struct Repair {
    pub puts: Puts,
    pub removes: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Puts {
    None,
    Differing,
    /// A comparison does not see stale text.
    All,
}

impl Repair {
    pub const REMOVALS: Self = Self { puts: Puts::None, removes: true };
    pub const WITHOUT_REMOVALS: Self = Self { puts: Puts::Differing, removes: false };
    pub const DIFFERENCES: Self = Self { puts: Puts::Differing, removes: true };
    pub const RESEND: Self = Self { puts: Puts::All, removes: true };
}

#[derive(Default)]
pub struct Repaired {
    /// The documents of which something was pushed.
    pub changed: BTreeSet<String>,
    /// The documents of which an earlier push may still land.
    pub doubted: BTreeSet<String>,
    /// Entries of chunks, and of documents.
    pub removed: [usize; 2],
}

pub(super) async fn run(pass: &mut Pass<'_>, ids: &[String], repair: Repair) -> Result<Repaired> {
    let (app, mut repaired) = (pass.app, Repaired::default());
    let documents = find::many(app, ids.iter().cloned()).await?;
    let mut rowless = ids.iter().filter(|id| !documents.contains_key(*id)).cloned().collect_vec();
    for group in find::groups(documents) {
        let scope = Filter::one_of(DOCUMENT_ID, group.keys().cloned().chain(rowless.drain(..)));
        let stored = Stored::read(app, &pass.declaration, group).await?;
        for (dataset, removed) in Dataset::BOTH.into_iter().zip(&mut repaired.removed) {
            let layout = Layout::new(dataset, &pass.declaration);
            let stale = match repair.puts {
                Puts::None => Vec::new(),
                Puts::Differing => stored.mismatches(app, &layout).await?,
                Puts::All => everything(&stored, &layout),
            };
            repaired.changed.extend(stale.iter().map(|entry| entry.owner.clone()));
            put(pass, &layout, &stored, stale).await?;
            if repair.removes {
                let owners = remove(pass, &layout, stored.orphans(dataset, scope.clone())).await?;
                *removed += owners.len();
                repaired.changed.extend(owners);
            }
        }
    }
    let may_land = |doubt: &Doubt| doubt.refusal.is_none() || doubt.until > app.now();
    repaired.doubted = ids
        .iter()
        .filter(|id| pass.state().doubts.get(*id).is_some_and(may_land))
        .cloned()
        .collect();
    Ok(repaired)
}

fn everything(stored: &Stored, layout: &Layout) -> Vec<Mismatch> {
    let entries = stored.entries(layout).into_iter();
    entries
        .map(|e| Mismatch { owner: e.owner().into(), id: layout.id(&e).into(), is_missing: false })
        .collect()
}

async fn put(
    pass: &mut Pass<'_>,
    layout: &Layout,
    stored: &Stored,
    mut stale: Vec<Mismatch>,
) -> Result<()> {
    if layout.dataset == Dataset::Documents {
        let edit = |Mismatch { owner, .. }| {
            let entry = layout.document_entry(&stored.documents[&owner]);
            (owner, Edit::Put(entry))
        };
        return pass.push(layout, stale.into_iter().map(edit).collect()).await;
    }
    stale.sort_by(|a, b| a.owner.cmp(&b.owner));
    let store = &pass.app.store;
    let reads =
        stale.chunk_by(|a, b| a.owner == b.owner).flat_map(|all| all.chunks(CHUNKS_PER_READ));
    let reads =
        reads.map(|some| (some[0].owner.clone(), some.iter().map(|e| e.id.clone()).collect_vec()));
    let mut rows = stream::iter(reads.collect_vec())
        .map(|(owner, ids)| async move { store.chunks(&owner, &ids).await })
        .chunks(READS_AT_ONCE)
        .then(futures::future::try_join_all)
        .boxed();
    let mut edits = Vec::new();
    while let Some(read) = rows.next().await {
        let chunks = read?.into_iter().flatten();
        edits.extend(
            chunks.map(|chunk| (chunk.owner().to_owned(), Edit::Put(layout.chunk_entry(&chunk)))),
        );
        if edits.len() >= EDITS_PER_PUSH {
            pass.push(layout, std::mem::take(&mut edits)).await?;
        }
    }
    pass.push(layout, edits).await
}

/// Returns the owner of each entry removed. Those already sent are left out by id, since a
/// removal does not show before the commit.
async fn remove(pass: &mut Pass<'_>, layout: &Layout, orphans: Filter) -> Result<Vec<String>> {
    let (mut sent, mut owners) = (Vec::new(), Vec::new());
    loop {
        let unsent =
            orphans.clone().and(!Filter::one_of(layout.dataset.key(), sent.iter().cloned()));
        let found = pass.app.index.search(layout, &Query::new(unsent, MAX_HITS)).await?;
        let is_last = found.count <= found.hits.len() as u64 || found.hits.is_empty();
        let mut edits = Vec::new();
        for entry in &found.hits {
            sent.push(layout.id(entry).to_owned());
            owners.push(entry.owner().to_owned());
            edits.push((entry.owner().to_owned(), Edit::Remove(layout.id(entry).into())));
        }
        pass.push(layout, edits).await?;
        if is_last {
            return Ok(owners);
        }
    }
}
