//! Back ends in memory, with no threads and no clock of their own, so that a run can be replayed.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use itertools::Itertools;
use parking_lot::Mutex;
use restamp::check::Check;
use restamp::index::{self, Edit, Facet, Found, Index, Query, Refusal};
use restamp::model::column::{each, spell};
use restamp::model::declaration::Declaration;
use restamp::model::layout::{Dataset, Layout};
use restamp::model::row::{Partition, Row};
use restamp::queue::{Message, Queue};
use restamp::store::{Changes, ChunkWrite, Condition, Result, Span, Store, StoreError, Table};
use tokio::time::Instant;

#[derive(Default)]
pub struct MemoryQueue(pub Mutex<VecDeque<(Message, Duration)>>);

impl MemoryQueue {
    pub fn pop(&self) -> Option<(Message, Duration)> {
        self.0.lock().pop_front()
    }

    pub fn take_all(&self) -> Vec<(Message, Duration)> {
        self.0.lock().drain(..).collect()
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn send(&self, message: &Message, delay: Duration) -> anyhow::Result<()> {
        self.0.lock().push_back((message.clone(), delay));
        Ok(())
    }

    async fn diagnose(&self) -> Vec<Check> {
        Vec::new()
    }
}

#[derive(Default)]
pub struct Tables {
    pub rows: BTreeMap<(Table, Partition, String), Arc<Row>>,
    /// By document and id.
    pub chunks: BTreeMap<(String, String), Arc<Row>>,
    /// Every write of a document or a chunk, from which the feed is read.
    history: Vec<Change>,
    writes: u64,
}

struct Change {
    at: Instant,
    feed: Dataset,
    key: (Partition, String),
    row: Option<Arc<Row>>,
}

/// As weak as Cosmos DB: a query reads its partitions one after another, and the feed lags.
pub struct MemoryStore {
    pub tables: Mutex<Tables>,
    /// How long to wait between two partitions, and how far the feed is behind, each time.
    dawdle: Box<dyn Fn() -> Duration + Send + Sync>,
}

impl MemoryStore {
    pub fn new(dawdle: impl Fn() -> Duration + Send + Sync + 'static) -> Self {
        Self { tables: Mutex::default(), dawdle: Box::new(dawdle) }
    }
}

impl Tables {
    fn versioned(&mut self, row: Row) -> Arc<Row> {
        self.writes += 1;
        Arc::new(row.with("_etag", self.writes.to_string()))
    }

    fn set_row(&mut self, table: Table, old: &Row, new: Option<Row>) -> Result<String> {
        let key = (table, table.partition_of(old), old.id().to_owned());
        if self.rows.get(&key).map_or("", |stored| stored.etag()) != old.etag() {
            return Err(StoreError::Lost);
        }
        let row = new.map(|row| self.versioned(row));
        match &row {
            Some(row) => self.rows.insert(key.clone(), Arc::clone(row)),
            None => self.rows.remove(&key),
        };
        if table == Table::Documents {
            self.history.push(Change {
                at: Instant::now(),
                feed: Dataset::Documents,
                key: (key.1, key.2),
                row,
            });
        }
        Ok(self.writes.to_string())
    }

    pub fn chunks_of<'a>(&'a self, document: &'a str) -> impl Iterator<Item = &'a Row> {
        let from = self.chunks.range((document.to_owned(), String::new())..);
        from.take_while(move |((owner, _), _)| owner == document).map(|(_, chunk)| &**chunk)
    }
}

fn meets(row: &Row, table: Table, condition: &Condition) -> bool {
    match condition {
        Condition::Ids(ids) => ids.iter().any(|id| id == row.id()),
        Condition::IdAfter(id) => row.id() > id.as_str(),
        Condition::InPartition(partition) => table.partition_of(row) == *partition,
        Condition::EagleId(id) => row.text("eagleId") == Some(id),
        Condition::Extracted(is_so) => row.is("contentExtracted") == *is_so,
        Condition::Unfinished => {
            row.is("parentFieldsPending") || !row.get("work")["state"].is_null()
        }
        Condition::Hiding => row.get("work")["state"] == "hiding",
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, table: Table, id: &str, partition: &Partition) -> Result<Option<Row>> {
        Ok(self
            .tables
            .lock()
            .rows
            .get(&(table, partition.clone(), id.into()))
            .map(|row| Row::clone(row)))
    }

    async fn select(
        &self,
        table: Table,
        conditions: &[Condition],
        limit: Option<usize>,
    ) -> Result<Vec<Row>> {
        let (mut found, mut done) = (Vec::new(), None::<Partition>);
        loop {
            {
                let tables = self.tables.lock();
                let mut left = tables
                    .rows
                    .iter()
                    .filter(|(key, _)| key.0 == table && Some(&key.1) > done.as_ref())
                    .peekable();
                let Some(partition) = left.peek().map(|(key, _)| key.1.clone()) else { break };
                let here = left.take_while(|(key, _)| key.1 == partition).map(|(_, row)| &**row);
                found.extend(
                    here.filter(|row| conditions.iter().all(|test| meets(row, table, test)))
                        .cloned(),
                );
                done = Some(partition);
            }
            let pause =
                if table == Table::Documents { (self.dawdle)() / 100 } else { Duration::ZERO };
            if !pause.is_zero() {
                tokio::time::sleep(pause).await;
            }
        }
        found.sort_by(|a: &Row, b| a.id().cmp(b.id()));
        found.truncate(limit.unwrap_or(usize::MAX));
        Ok(found)
    }

    async fn put(&self, table: Table, row: &Row) -> Result<String> {
        self.tables.lock().set_row(table, row, Some(row.clone()))
    }

    async fn delete(&self, table: Table, row: &Row) -> Result<()> {
        self.tables.lock().set_row(table, row, None).map(drop)
    }

    async fn chunk_heads(&self, documents: &[String], columns: &[String]) -> Result<Vec<Row>> {
        let tables = self.tables.lock();
        let head = |chunk: &Row| {
            Row(chunk
                .0
                .iter()
                .filter(|(name, _)| columns.contains(name))
                .map(|(n, v)| (n.clone(), v.clone()))
                .collect())
        };
        Ok(documents.iter().flat_map(|id| tables.chunks_of(id)).map(head).collect())
    }

    async fn chunks(&self, document: &str, ids: &[String]) -> Result<Vec<Row>> {
        let tables = self.tables.lock();
        Ok(ids
            .iter()
            .filter_map(|id| tables.chunks.get(&(document.into(), id.clone())))
            .map(|row| Row::clone(row))
            .collect())
    }

    async fn write_chunks(&self, document: &str, writes: Vec<ChunkWrite>) -> Result<()> {
        let mut tables = self.tables.lock();
        let guarded = |id: &String, etag: &str| {
            let stored = tables.chunks.get(&(document.to_owned(), id.clone()));
            stored
                .filter(|chunk| chunk.etag() == etag)
                .map(|chunk| Row::clone(chunk))
                .ok_or(StoreError::Lost)
        };
        let outcome = |write| match write {
            ChunkWrite::Put(row) => Ok((row.id().to_owned(), Some(row))),
            ChunkWrite::Delete { id, etag } => guarded(&id, &etag).map(|_| (id, None)),
            ChunkWrite::Patch { id, etag, fields } => guarded(&id, &etag).map(|mut row| {
                row.merge(Row::clone(&fields));
                (id, Some(row))
            }),
        };
        for (id, row) in writes.into_iter().map(outcome).collect::<Result<Vec<_>>>()? {
            let (key, row) =
                ((document.to_owned(), id.clone()), row.map(|row| tables.versioned(row)));
            match &row {
                Some(row) => tables.chunks.insert(key, Arc::clone(row)),
                None => tables.chunks.remove(&key),
            };
            tables.history.push(Change {
                at: Instant::now(),
                feed: Dataset::Chunks,
                key: (Partition::named(document), id),
                row,
            });
        }
        Ok(())
    }

    async fn stray_owners(&self, span: &Span, known: &[String]) -> Result<Vec<String>> {
        let is_stray = |id: &&String| {
            **id > span.after
                && span.through.as_ref().is_none_or(|last| *id <= last)
                && !known.contains(id)
        };
        Ok(self
            .tables
            .lock()
            .chunks
            .keys()
            .map(|(owner, _)| owner)
            .filter(is_stray)
            .dedup()
            .cloned()
            .collect())
    }

    async fn feed_end(&self, _: Dataset) -> Result<String> {
        Ok(self.tables.lock().history.len().to_string())
    }

    async fn changes(&self, feed: Dataset, position: &str, limit: usize) -> Result<Changes> {
        let (tables, lag) = (self.tables.lock(), (self.dawdle)());
        let from = position
            .parse()
            .ok()
            .filter(|from| *from <= tables.history.len())
            .ok_or(StoreError::UnknownPosition)?;
        let seen = (from..)
            .zip(&tables.history[from..])
            .take_while(|(_, change)| change.at.elapsed() >= lag);
        let latest: BTreeMap<_, _> = seen
            .filter(|(_, change)| change.feed == feed)
            .map(|(at, change)| (&change.key, (at, &change.row)))
            .collect();
        let rows = latest
            .into_values()
            .filter_map(|(at, row)| Some((at, row.as_deref()?)))
            .sorted_by_key(|(at, _)| *at);
        let rows = rows.take(limit).collect_vec();
        let position = rows.last().map_or(from, |(at, _)| at + 1).to_string();
        Ok(Changes { rows: rows.into_iter().map(|(_, row)| row.clone()).collect(), position })
    }

    async fn diagnose(&self) -> Vec<Check> {
        Vec::new()
    }
}

/// Matches whole words only, and does not sort. A write shows at once, as a late one can.
#[derive(Default)]
pub struct MemoryIndex(pub Mutex<BTreeMap<(Dataset, String), Row>>);

#[async_trait]
impl Index for MemoryIndex {
    async fn write(&self, layout: &Layout, edits: Vec<Edit>) -> index::Result<Vec<Refusal>> {
        let mut entries = self.0.lock();
        for edit in edits {
            let key = (layout.dataset, edit.id(layout).to_owned());
            match edit {
                Edit::Put(entry) => entries.entry(key).or_default().merge(entry),
                Edit::Remove(_) => drop(entries.remove(&key)),
            }
        }
        Ok(Vec::new())
    }

    async fn commit(&self) -> index::Result<()> {
        Ok(())
    }

    async fn search(&self, layout: &Layout, query: &Query) -> index::Result<Found> {
        let entries = self.0.lock();
        let has = |entry: &Row, word: &index::Word| {
            word.fields
                .iter()
                .filter_map(|field| entry.text(field))
                .any(|text| text.split(' ').contains(&word.text.as_str()))
        };
        let own = entries
            .iter()
            .filter(|((dataset, _), _)| *dataset == layout.dataset)
            .map(|(_, entry)| entry);
        let matches = own
            .filter(|entry| {
                query.filter.matches(entry) && query.words.iter().all(|word| has(entry, word))
            })
            .collect_vec();
        let facet = |name: &str| {
            let values = matches.iter().flat_map(|entry| each(entry.get(name))).map(spell);
            values
                .counts()
                .into_iter()
                .map(|(value, count)| (value, count as u64))
                .collect::<Facet>()
        };
        let hit = |entry: &&Row| {
            let text = entry.0.get_key_value("content").filter(|_| query.with_text);
            let mut hit = layout.entry(entry);
            hit.0.extend(text.map(|(name, text)| (name.clone(), text.clone())));
            hit
        };
        Ok(Found {
            count: matches.len() as u64,
            hits: matches.iter().skip(query.skip).take(query.take).map(hit).collect(),
            facets: query.facets.iter().map(|column| facet(&column.name)).collect(),
        })
    }

    async fn extend(&self, _: &Declaration) -> index::Result<()> {
        Ok(())
    }

    async fn diagnose(&self, _: &Declaration) -> Vec<Check> {
        Vec::new()
    }
}
