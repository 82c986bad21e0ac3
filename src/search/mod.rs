//! Search: one typed query, less what is being hidden, with each hit checked against its row.

mod completeness;
mod reply;
pub mod request;
mod snippet;

use futures::future::try_join_all;
use itertools::Itertools;

pub use self::reply::Reply;
use self::request::Request;
use crate::app::App;
use crate::documents::find::{self, Documents};
use crate::error::Result;
use crate::index::{Facet, Found};
use crate::model::caller::{Caller, Sight};
use crate::model::column::{DOCUMENT_ID, PROJECT_ID};
use crate::model::filter::Filter;
use crate::store::Condition;
use crate::{eagle, projects, sync};

/// What the index gave, before it is shaped for the caller.
#[derive(Default)]
struct Answer {
    found: Found,
    /// The hits' documents, as stored now.
    parents: Documents,
    /// Why the answer may lack something.
    degraded: Vec<&'static str>,
}

/// What `caller` may see now: as a check of rows, and as a filter that also subtracts the
/// documents whose entries may still be too wide. If the marks cannot be read, nothing is shown.
pub async fn visibility(app: &App, caller: &Caller) -> Result<(Sight, Filter)> {
    let (projects, documents) = futures::try_join!(projects::hiding(app), async {
        find::current(app, find::select(app, &[Condition::Hiding]).await?).await
    })?;
    let sight = Sight::new(caller, &projects);
    let hidden = documents.values().filter(|row| !sight.sees(row)).map(|row| row.id());
    let filter = sight.filter().and(!Filter::one_of(DOCUMENT_ID, hidden));
    Ok((sight, filter))
}

pub async fn run(app: &App, caller: &Caller, query: &str) -> Result<Reply> {
    let (declaration, (sight, visible), synced) =
        futures::try_join!(app.declared.latest(), visibility(app, caller), sync::state::load(app))?;
    let request = Request::parse(query, caller.audience(), &declaration)?;
    let mut answer = Answer::default();
    answer.found.facets = vec![Facet::new(); request.facets.len()];
    if !request.is_void {
        let reach = visible.and(in_projects(app, &request).await?);
        let search = completeness::Search {
            app,
            declaration: &declaration,
            synced: &synced.value,
            request: &request,
        };
        answer = Box::pin(search.run(reach)).await?;
        drop_unseen(app, &sight, &mut answer).await?;
        let is_refilling = synced.value.owed.as_ref().is_some_and(|owed| owed.is_refill);
        if is_refilling
            || (answer.found.count == 0 && has_lost_index(app, &request, &synced.value).await?)
        {
            answer.degraded.push("index-rebuilding");
        }
    }
    reply::shape(app, caller, &declaration, request, answer).await
}

async fn in_projects(app: &App, request: &Request) -> Result<Filter> {
    if request.projects.is_empty() {
        return Ok(Filter::EVERYTHING);
    }
    let resolve = |id: String| async move {
        Ok::<_, crate::error::Error>(eagle::parent(app, &id).await?.map_or(id, |parent| parent.id))
    };
    let mut ids = Vec::new();
    for some in request.projects.chunks(32) {
        ids.extend(try_join_all(some.iter().cloned().map(resolve).collect_vec()).await?);
    }
    Ok(Filter::one_of(PROJECT_ID, ids))
}

/// The last line of defence, against copies that another program has let go stale.
async fn drop_unseen(app: &App, sight: &Sight, answer: &mut Answer) -> Result<()> {
    let Found { hits, count, .. } = &mut answer.found;
    answer.parents =
        find::many(app, hits.iter().map(|hit| hit.owner().to_owned()).collect_vec()).await?;
    answer.parents.retain(|_, parent| sight.sees(parent));
    let before = hits.len();
    hits.retain(|hit| answer.parents.contains_key(hit.owner()));
    *count = count.saturating_sub((before - hits.len()) as u64);
    Ok(())
}

/// An emptied index must not pass for one with no match.
async fn has_lost_index(app: &App, request: &Request, synced: &sync::state::State) -> Result<bool> {
    let is_lost = sync::claim::is_lost(app, &request.layout, synced).await?;
    if is_lost {
        app.sync.distrust_index();
        app.sync.nudge();
    }
    Ok(is_lost)
}
