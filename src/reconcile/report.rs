//! What a run found, and the line that the drift alert reads.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Drift {
    /// Documents with a wider ACL than their project's.
    pub above_project: u64,
    /// Chunk rows that do not carry their document's stamp.
    pub stale_chunks: u64,
    /// Chunk rows with no document.
    pub orphaned_chunks: u64,
    /// Index entries that differ from their row.
    pub stale_entries: u64,
    pub missing_entries: u64,
    /// Index entries with no row.
    pub orphaned_entries: u64,
}

impl Drift {
    pub fn total(&self) -> u64 {
        self.above_project
            + self.stale_chunks
            + self.orphaned_chunks
            + self.stale_entries
            + self.missing_entries
            + self.orphaned_entries
    }
}

impl std::ops::AddAssign for Drift {
    fn add_assign(&mut self, more: Self) {
        self.above_project += more.above_project;
        self.stale_chunks += more.stale_chunks;
        self.orphaned_chunks += more.orphaned_chunks;
        self.stale_entries += more.stale_entries;
        self.missing_entries += more.missing_entries;
        self.orphaned_entries += more.orphaned_entries;
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Report {
    pub started_at: String,
    /// `None` while documents are left to look at.
    pub finished_at: Option<String>,
    pub live: bool,
    pub documents: u64,
    pub chunks: u64,
    /// Flagged rows at the start. They are work in flight, and no part of the drift.
    pub parent_fields_pending: usize,
    pub found: Drift,
    /// What a second look found after the repairs. In a dry run, all that was found.
    pub remaining: Drift,
    pub patched_chunks: usize,
    /// Documents whose repair failed.
    pub failed_documents: u64,
    /// Why some of the work was not done.
    pub problem: Option<String>,
}

impl Report {
    pub fn has_failed(&self) -> bool {
        self.problem.is_some() || self.failed_documents > 0
    }

    /// The alert fires on a first `drift=` or `parentFieldsPending=` above 0. A run that failed
    /// counts as one, or it would pass for a clean one.
    pub fn line(&self) -> String {
        let Drift { above_project, stale_chunks, orphaned_chunks, .. } = self.found;
        let Drift { stale_entries, missing_entries, orphaned_entries, .. } = self.found;
        let (failed, partial) =
            (u64::from(self.has_failed()), u8::from(self.finished_at.is_none()));
        format!(
            "[reconcile] projects: aclMismatch={above_project} \
             chunks: stale={stale_chunks} orphaned={orphaned_chunks} \
             index: stale={stale_entries} missing={missing_entries} orphaned={orphaned_entries} \
             run: failed={failed} partial={partial} remaining={} \
             parentFieldsPending={} drift={}",
            self.remaining.total(),
            self.parent_fields_pending,
            self.found.total() + failed,
        )
    }
}
