//! The stored declaration, which every process uses.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::error::Result;
use crate::model::declaration::Declaration;
use crate::model::document::Document;
use crate::store::Store;
use crate::store::record::Record;

pub const RECORD: &str = "declaration";
/// How long a process may go on with the declaration that it last read.
pub const CACHE_TIME: Duration = Duration::from_secs(2);

pub struct Declared {
    store: Arc<dyn Store>,
    cached: Mutex<Option<(Instant, Arc<Declaration>)>>,
}

impl Declared {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, cached: Mutex::default() }
    }

    pub async fn recent(&self) -> Result<Arc<Declaration>> {
        self.at_least(0).await
    }

    /// Never older than the one that `document` was last stamped under. A row takes a version
    /// before any of its chunks do, so whoever writes the row at its etag knows every field that
    /// its chunks claim to carry.
    pub async fn for_document(&self, document: &Document) -> Result<Arc<Declaration>> {
        self.at_least(document.declared_version()).await
    }

    pub async fn at_least(&self, version: u32) -> Result<Arc<Declaration>> {
        let cached = self.cached.lock().clone();
        match cached {
            Some((at, known)) if at.elapsed() < CACHE_TIME && known.version >= version => Ok(known),
            _ => self.latest().await,
        }
    }

    pub async fn latest(&self) -> Result<Arc<Declaration>> {
        let asked_at = Instant::now();
        let stored = Arc::new(Record::<Declaration>::load(&*self.store, RECORD).await?.value);
        *self.cached.lock() = Some((asked_at, Arc::clone(&stored)));
        Ok(stored)
    }
}
