//! Whether the watermark still holds. Each index carries a sealed owner entry that names the
//! store and the filling that it belongs to, so a lost or swapped index shows.

use std::sync::atomic::Ordering::Relaxed;

use super::pass::Pass;
use super::state::{Comparison, State, Watermark};
use crate::app::App;
use crate::documents::find;
use crate::error::{Error, Result};
use crate::index::{Edit, IndexError};
use crate::model::acl::SEALED;
use crate::model::declaration::Declaration;
use crate::model::filter::Filter;
use crate::model::layout::{CONTENT, Dataset, Layout};
use crate::model::row::{OWNER_ID, nonce};
use crate::row;

/// The owner entry's text, in which `restamp doctor` tries a fuzzy search.
pub const PROBE_WORD: &str = "quorvantix";

fn signature(state: &State) -> Option<String> {
    state.watermark.as_ref().map(|mark| format!("{}/{}", state.store_id, mark.fill))
}

async fn read_signature(app: &App, layout: &Layout) -> Result<Option<String>> {
    let entry = app.index.entries(layout, &[OWNER_ID]).await?.pop();
    Ok(entry.and_then(|entry| entry.text("projectId").map(Into::into)))
}

/// Whether the index is no longer the one that the watermark was made for.
pub async fn is_lost(app: &App, layout: &Layout, state: &State) -> Result<bool> {
    Ok(state.watermark.is_some() && read_signature(app, layout).await? != signature(state))
}

/// An embedded store knows nothing of what another put in a remote index, and would remove it all.
pub async fn refuse_foreign(app: &App, declaration: &Declaration, state: &State) -> Result<()> {
    let back_ends = &app.settings.back_ends;
    if !back_ends.has_embedded_store() || back_ends.has_embedded_index() {
        return Ok(());
    }
    for dataset in Dataset::BOTH {
        let layout = Layout::new(dataset, declaration);
        let found = read_signature(app, &layout).await?;
        let is_ours = found.is_some_and(|found| found.starts_with(&format!("{}/", state.store_id)));
        if !is_ours && app.index.count(&layout, Filter::EVERYTHING).await? > 0 {
            return Err(Error::ForeignIndex);
        }
    }
    Ok(())
}

/// Leaves the pass with a watermark that holds, owing a full comparison if it had none.
pub(super) async fn ensure(pass: &mut Pass<'_>) -> Result<()> {
    let (app, declaration) = (pass.app, pass.declaration.clone());
    let version = pass.state().watermark.as_ref().map(|mark| mark.version);
    if app.sync.has_checked_index.load(Relaxed) && version == Some(declaration.version) {
        return Ok(());
    }
    let layouts = Dataset::BOTH.map(|dataset| Layout::new(dataset, &declaration));
    let mut is_refill = version.is_none();
    for layout in &layouts {
        is_refill |= match is_lost(app, layout, pass.state()).await {
            Err(Error::Index(IndexError::Schema(_))) if app.index.extends_itself() => true,
            lost => lost?,
        };
    }
    if is_refill || version != Some(declaration.version) {
        let why = match version {
            None => "there is no watermark",
            Some(_) if is_refill => "the index is not the one that the watermark was made for",
            Some(_) => "the declared fields have changed",
        };
        tracing::info!(why, "the index will be compared with the store in full");
        start_over(pass, &layouts, is_refill).await?;
        app.sync.has_new_comparison.store(true, Relaxed);
    }
    app.sync.has_checked_index.store(true, Relaxed);
    Ok(())
}

async fn start_over(pass: &mut Pass<'_>, layouts: &[Layout], is_refill: bool) -> Result<()> {
    let (app, version) = (pass.app, pass.declaration.version);
    if app.index.extends_itself() {
        app.index.extend(&pass.declaration).await?;
    }
    refuse_foreign(app, &pass.declaration.clone(), pass.state()).await?;
    // Before the comparison reads anything, so that every change is seen by one or the other.
    let positions = match &pass.state().watermark {
        Some(mark) => mark.positions.clone(),
        None => [
            app.store.feed_end(Dataset::Chunks).await?,
            app.store.feed_end(Dataset::Documents).await?,
        ],
    };
    let is_new = pass.state().store_id.is_empty()
        && find::page(app, &[], "", 1).await?.is_empty()
        && app.index.count(&layouts[0], Filter::EVERYTHING).await? == 0;
    let state = pass.state();
    if state.store_id.is_empty() {
        state.store_id = nonce();
    }
    let is_refill = is_refill || state.owed.as_ref().is_some_and(|owed| owed.is_refill);
    state.owed = (!is_new).then(|| Comparison { id: nonce(), version, is_refill });
    if is_new {
        state.compared_version = version;
    }
    state.watermark = Some(Watermark { fill: nonce(), version, positions });
    let owner = row! {
        "chunkId": OWNER_ID,
        "documentId": OWNER_ID,
        "projectId": signature(state),
        "read": [SEALED],
        "isDeleted": true,
        "parentFieldsVersion": i32::MAX,
    };
    for layout in layouts {
        let mut entry = layout.entry(&owner);
        if layout.dataset == Dataset::Chunks {
            entry.set(CONTENT, PROBE_WORD);
        }
        pass.push(layout, vec![(OWNER_ID.into(), Edit::Put(entry))]).await?;
    }
    pass.commit().await
}
