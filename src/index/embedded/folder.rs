//! One tantivy index on disk. The writer is held only while there is writing to do, which frees
//! its memory and lets another process take a turn.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tantivy::directory::MmapDirectory;
use tantivy::directory::error::{LockError, OpenReadError};
use tantivy::{Index, IndexReader, IndexWriter, ReloadPolicy, Searcher, TantivyError};

use super::entries::{ANALYZER, Fields, encode};
use crate::index::{Edit, Refusal, text};
use crate::model::layout::{Dataset, Layout};

const MEMORY_PER_THREAD: usize = 16 << 20;
const MAX_THREADS: usize = 4;
const BETWEEN_VERIFICATIONS: Duration = Duration::from_secs(60);
const IDLE: Duration = Duration::from_millis(500);
/// A merge that keeps failing must not keep the writer for ever.
const LONGEST_MERGE: Duration = Duration::from_secs(600);

pub struct Folder {
    path: PathBuf,
    dataset: Dataset,
    /// How long to wait for another process's writer. A write must land within D.
    patience: Duration,
    pub fields: Fields,
    opened: Mutex<Option<Opened>>,
    writing: Mutex<Option<Writing>>,
    verified_at: Mutex<Option<Instant>>,
}

struct Opened {
    index: Index,
    reader: IndexReader,
    /// The `meta.json` that the reader has loaded. Any process's commit changes it.
    meta: Vec<u8>,
}

struct Writing {
    writer: IndexWriter,
    /// `None` while there are uncommitted edits.
    idle_since: Option<Instant>,
}

impl Folder {
    pub fn new(path: PathBuf, dataset: Dataset, patience: Duration) -> Self {
        Self {
            path,
            dataset,
            patience,
            fields: Fields::new(dataset),
            opened: Mutex::default(),
            writing: Mutex::default(),
            verified_at: Mutex::default(),
        }
    }

    pub fn searcher(&self) -> anyhow::Result<Searcher> {
        self.with_current(|opened| opened.reader.searcher())
    }

    fn with_current<T>(&self, take: impl FnOnce(&Opened) -> T) -> anyhow::Result<T> {
        let mut slot = self.opened.lock();
        let meta = fs::read(self.path.join("meta.json")).unwrap_or_default();
        let kept = slot.take().filter(|opened| {
            opened.meta == meta || (!meta.is_empty() && opened.reader.reload().is_ok())
        });
        let opened = match kept {
            Some(opened) => Opened { meta, ..opened },
            None => self.open_or_replace()?,
        };
        Ok(take(slot.insert(opened)))
    }

    /// The store can refill an index, so a damaged one is thrown away. The sync notices.
    fn open_or_replace(&self) -> anyhow::Result<Opened> {
        fs::create_dir_all(&self.path)?;
        let opening = File::create(self.path.with_extension("lock"))?;
        opening.lock()?;
        let opened = match self.open() {
            Err(error) if is_damage(&error) => {
                tracing::error!(path = %self.path.display(), %error, "replacing a damaged index");
                fs::remove_dir_all(&self.path)?;
                fs::create_dir_all(&self.path)?;
                self.open()
            }
            opened => opened,
        };
        opened.with_context(|| format!("cannot open {}", self.path.display()))
    }

    fn open(&self) -> tantivy::Result<Opened> {
        let directory = MmapDirectory::open(&self.path)?;
        let index = Index::open_or_create(directory, self.fields.schema.clone())?;
        index.tokenizers().register(ANALYZER, text::analyzer());
        let meta = fs::read(self.path.join("meta.json"))?;
        let reader = index.reader_builder().reload_policy(ReloadPolicy::Manual).try_into()?;
        Ok(Opened { index, reader, meta })
    }

    pub fn verify(&self) -> anyhow::Result<()> {
        let damaged = self.with_current(|opened| opened.index.clone())?.validate_checksum()?;
        ensure!(damaged.is_empty(), "{} files fail their checksum", damaged.len());
        Ok(())
    }

    /// Reads every file, so it does that at most once a minute.
    pub fn discard_if_damaged(&self) {
        let mut verified_at = self.verified_at.lock();
        if verified_at.is_some_and(|at| at.elapsed() < BETWEEN_VERIFICATIONS) {
            return;
        }
        let checked =
            self.with_current(|opened| opened.index.clone()).map(|index| index.validate_checksum());
        if matches!(checked, Ok(Ok(damaged)) if !damaged.is_empty()) {
            tracing::error!(path = %self.path.display(), "discarding an index whose files fail their checksums");
            self.writing.lock().take();
            if let Err(error) = fs::remove_dir_all(&self.path) {
                tracing::error!(%error, "the damaged index could not be removed");
            }
        } else {
            *verified_at = Some(Instant::now());
        }
    }

    /// `None` if another process keeps the writer.
    pub fn write(
        self: &Arc<Self>,
        layout: &Layout,
        edits: Vec<Edit>,
    ) -> anyhow::Result<Option<Vec<Refusal>>> {
        let mut slot = self.writing.lock();
        // Taken out, so that a writer that fails is dropped and not used again.
        let writer =
            slot.take().map_or_else(|| self.start_writing(), |held| Ok(Some(held.writer)))?;
        let Some(writer) = writer else { return Ok(None) };
        let mut refusals = Vec::new();
        for edit in edits {
            let id = edit.id(layout).to_owned();
            let document = match edit {
                Edit::Put(entry) => self.fields.document(layout, entry).map(Some),
                Edit::Remove(_) => Ok(None),
            };
            match document {
                Ok(document) => {
                    writer
                        .delete_term(self.fields.term(&encode(&layout.dataset.key(), &id.into())));
                    document.map(|document| writer.add_document(document)).transpose()?;
                }
                Err(reason) => refusals.push(Refusal { id, reason }),
            }
        }
        *slot = Some(Writing { writer, idle_since: None });
        Ok(Some(refusals))
    }

    pub fn commit(self: &Arc<Self>) -> anyhow::Result<()> {
        let mut slot = self.writing.lock();
        if let Some(mut writing) = slot.take_if(|writing| writing.idle_since.is_none()) {
            writing.writer.commit()?;
            writing.idle_since = Some(Instant::now());
            *slot = Some(writing);
        }
        Ok(())
    }

    fn start_writing(self: &Arc<Self>) -> anyhow::Result<Option<IndexWriter>> {
        let threads = match self.dataset {
            Dataset::Chunks => std::thread::available_parallelism()?.get().min(MAX_THREADS),
            Dataset::Documents => 1,
        };
        let index = self.with_current(|opened| opened.index.clone())?;
        let started = Instant::now();
        let writer = loop {
            match index.writer_with_num_threads(threads, threads * MEMORY_PER_THREAD) {
                Err(TantivyError::LockFailure(LockError::LockBusy, _)) => {
                    if started.elapsed() > self.patience {
                        return Ok(None);
                    }
                    std::thread::sleep(Duration::from_millis(20));
                }
                writer => break writer?,
            }
        };
        let folder = Arc::downgrade(self);
        std::thread::spawn(move || {
            while folder.upgrade().is_some_and(|folder| folder.keeps_writer()) {
                std::thread::sleep(IDLE / 2);
            }
        });
        Ok(Some(writer))
    }

    /// Lets an idle writer go, once its merges are done.
    fn keeps_writer(&self) -> bool {
        let mut slot = self.writing.lock();
        let is_idle = |writing: &mut Writing| {
            let idle = writing.idle_since.map(|since| since.elapsed()).unwrap_or_default();
            idle > LONGEST_MERGE || (idle > IDLE && !is_merging(&writing.writer))
        };
        let Some(idle) = slot.take_if(is_idle) else {
            return slot.is_some();
        };
        if let Err(error) = idle.writer.wait_merging_threads() {
            tracing::warn!(%error, "an index merge failed");
        }
        false
    }
}

/// Segments that are being merged are candidates until the merge is done. Waiting for one would
/// hold up this process's next write.
fn is_merging(writer: &IndexWriter) -> bool {
    let segments = writer.index().searchable_segment_metas().unwrap_or_default();
    !writer.get_merge_policy().compute_merge_candidates(&segments).is_empty()
}

/// As opposed to a full disk, a missing permission or too many open files.
fn is_damage(error: &TantivyError) -> bool {
    let is_bad_data = |error: &std::io::Error| error.raw_os_error().is_none();
    match error {
        TantivyError::OpenReadError(OpenReadError::IoError { io_error, .. }) => {
            is_bad_data(io_error)
        }
        TantivyError::IoError(error) => is_bad_data(error),
        TantivyError::OpenReadError(_)
        | TantivyError::DataCorruption(_)
        | TantivyError::SchemaError(_)
        | TantivyError::IncompatibleIndex(_) => true,
        _ => false,
    }
}
