//! Runs that outlast one call: the nightly one, and the comparison that the sync owes. Their
//! place is saved after each page, and the sweep carries them on.

use serde::{Deserialize, Serialize};

use super::{Options, Report, Run};
use crate::app::App;
use crate::error::Result;
use crate::model::time::Deadline;
use crate::retry::{self, FOR_OURSELVES};
use crate::store::record::Record;
use crate::sync;

const RUN: &str = "reconcile";
const REPORTS: &str = "reconcile-reports";
const REPORTS_KEPT: usize = 30;

#[derive(Default, Serialize, Deserialize)]
struct Current {
    run: Option<Run>,
    /// Only the nightly run logs the alert's line: a refill is expected to find a lot.
    is_nightly: bool,
}

pub async fn recent(app: &App) -> Result<Vec<Report>> {
    Ok(Record::load(&*app.store, REPORTS).await?.value)
}

pub async fn keep(app: &App, report: &Report) -> Result<()> {
    retry::rebuilding(FOR_OURSELVES, || async {
        let mut reports = Record::<Vec<Report>>::load(&*app.store, REPORTS).await?;
        reports.value.retain(|earlier| earlier.started_at != report.started_at);
        reports.value.insert(0, report.clone());
        reports.value.truncate(REPORTS_KEPT);
        Ok(reports.save(&*app.store).await?)
    })
    .await
}

/// Logs the alert's line however the run ends.
pub async fn nightly(app: &App) -> Result<()> {
    let _turn = app.reconciling.lock().await;
    let mut current = match Record::<Current>::load(&*app.store, RUN).await {
        Ok(current) => current,
        Err(error) => {
            let report = Report { problem: Some(error.to_string()), ..Report::default() };
            tracing::info!("{}", report.line());
            return Err(error.into());
        }
    };
    // A run that is left over has missed whatever changed behind it since.
    current.value = Current { run: Some(Run::new(app, app.settings.repairs)), is_nightly: true };
    advance(app, current, Deadline::after(app.settings.work_time)).await
}

/// Carries on a run that was cut short, or starts the comparison that the sync owes.
pub async fn resume(app: &App, deadline: Deadline) -> Result<()> {
    let Ok(_turn) = app.reconciling.try_lock() else { return Ok(()) };
    let mut current = Record::<Current>::load(&*app.store, RUN).await?;
    let owed = sync::state::load(app).await?.value.owed.filter(|_| app.settings.repairs);
    if owed.is_some() && current.value.run.as_ref().is_none_or(|run| run.comparison != owed) {
        current.value.run = Some(Run::new(app, true));
    }
    advance(app, current, deadline).await
}

async fn advance(app: &App, mut current: Record<Current>, deadline: Deadline) -> Result<()> {
    let Some(mut run) = current.value.run.clone() else { return Ok(()) };
    let is_nightly = current.value.is_nightly;
    let options = Options::everything(run.report.live && app.settings.repairs);
    let outcome: Result<()> = async {
        loop {
            let stepped = Box::pin(run.step(app, &options, deadline)).await;
            let unfinished = Some(run.clone()).filter(|run| !run.is_finished());
            current.value =
                Current { is_nightly: is_nightly && unfinished.is_some(), run: unfinished };
            // Lost if another instance is carrying the same run on.
            let saved = current.save(&*app.store).await;
            stepped?;
            saved?;
            if run.is_finished() || deadline.has_passed() {
                return Ok(());
            }
        }
    }
    .await;
    let mut report = run.report;
    if let Some(error) = outcome.as_ref().err().filter(|error| !error.is_lost()) {
        report.problem = Some(error.to_string());
    }
    if is_nightly {
        tracing::info!("{}", report.line());
    } else {
        let (documents, differing) = (report.documents, report.found.total());
        tracing::info!(
            documents,
            differing,
            finished = report.finished_at.is_some(),
            "compared the index with the store"
        );
    }
    let kept = keep(app, &report).await;
    outcome.and(kept)
}
