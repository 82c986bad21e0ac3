//! The promise, checked from outside the code that keeps it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use restamp::model::column::each;
use restamp::model::declaration::Declaration;
use restamp::store::Table;

use crate::support::memory::MemoryStore;
use crate::support::state::{carried, joined};
use crate::support::{Op, Row};

pub struct Promise {
    store: Arc<MemoryStore>,
    declaration: Declaration,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    /// Documents that another program has written, which are outside the promise.
    foreign: BTreeSet<String>,
    /// For each document, the last check at which the store showed it as public.
    last_public: BTreeMap<String, u64>,
    /// For each document, the latest token seen, and whether its flag has been cleared.
    tokens: BTreeMap<String, (String, bool)>,
    checks: u64,
    broken: Option<String>,
}

impl Ledger {
    /// Objects to a flag that is raised under a token which is not later than every earlier one.
    fn note_token(&mut self, row: &Row) -> Option<String> {
        let (latest, is_spent) = self.tokens.entry(row.id().into()).or_default();
        let Some(token) = row.text("parentFieldsPendingAt") else {
            *is_spent = true;
            return None;
        };
        let is_stale = token < latest.as_str() || (token == latest && *is_spent);
        (*latest, *is_spent) = (token.into(), false);
        is_stale.then(|| format!("a token was minted again: {row:?}"))
    }
}

impl Promise {
    pub fn new(store: Arc<MemoryStore>) -> Self {
        thread_local!(static DECLARATION: Declaration = Declaration::default());
        Self { store, declaration: DECLARATION.with(Clone::clone), ledger: Mutex::default() }
    }

    pub fn exempt(&self, id: &str) {
        self.ledger.lock().foreign.insert(id.into());
    }

    /// Not a panic, which the task that it happened in would swallow.
    pub fn fail(&self, why: String) {
        tracing::debug!("SIM BROKEN {why}");
        self.ledger.lock().broken.get_or_insert(why);
    }

    pub fn assert_kept(&self) {
        if let Some(why) = &self.ledger.lock().broken {
            panic!("{why}");
        }
    }

    /// A row that shows no unfinished work has chunks that carry its values, an id has one live
    /// row, and no chunk is without a row.
    pub fn check_rows(&self, op: Op) {
        if !matches!(
            op,
            Op::WriteChunks
                | Op::Put(Table::Documents | Table::Projects)
                | Op::Delete(Table::Documents)
        ) {
            return;
        }
        let (tables, mut ledger) = (self.store.tables.lock(), self.ledger.lock());
        ledger.checks += 1;
        let of = |table| {
            tables.rows.iter().filter(move |(key, _)| key.0 == table).map(|(_, row)| &**row)
        };
        // By its own list too: a project that is published again takes back its hiding at once.
        let is_public = |row: &Row| {
            ["read", "ownRead"]
                .iter()
                .any(|list| each(row.get(list)).iter().any(|name| name == "public"))
        };
        let mut faults = Vec::new();
        let by_id: BTreeMap<_, _> =
            of(Table::Documents).into_group_map_by(|row| row.id()).into_iter().collect();
        for (id, rows) in &by_id {
            tracing::debug!(
                "SIM after {op:?}: {}",
                rows.iter().map(|row| summary(row)).join(" | ")
            );
            // A marked row stands for the document until a later one exists.
            let current = rows
                .iter()
                .filter(|row| row.get("work")["departure"]["movedTo"].is_null())
                .max_by_key(|row| row.text("parentFieldsToken"));
            let is_shown = |row: &&&Row| {
                let target = row.get("work")["departure"]["movingTo"].as_str();
                let projects = [row.text("projectId"), target];
                is_public(row)
                    && of(Table::Projects)
                        .any(|project| projects.contains(&Some(project.id())) && is_public(project))
            };
            if current.as_ref().is_some_and(is_shown) {
                let now = ledger.checks;
                ledger.last_public.insert((*id).into(), now);
            }
            if ledger.foreign.contains(*id) {
                continue;
            }
            faults.extend(current.and_then(|row| ledger.note_token(row)));
            let live =
                rows.iter().filter(|row| row.get("work")["departure"].is_null()).collect_vec();
            if live.len() > 1 {
                faults.push(format!("{id} has two live rows: {live:#?}"));
            }
            for row in live
                .into_iter()
                .filter(|row| !row.is("parentFieldsPending") && row.get("work")["ingest"].is_null())
            {
                let expected = joined(row, &self.declaration);
                let wrong =
                    tables.chunks_of(id).find(|chunk| carried(chunk, &expected) != expected);
                faults.extend(
                    wrong.map(|chunk| format!("wrong and unflagged: {row:?} has {chunk:?}")),
                );
            }
        }
        ledger.tokens.retain(|id, _| by_id.contains_key(id.as_str()));
        let orphan = tables.chunks.keys().find(|(owner, _)| {
            !by_id.contains_key(owner.as_str()) && !ledger.foreign.contains(owner)
        });
        faults.extend(orphan.map(|(_, id)| format!("{id} has no row")));
        drop(ledger);
        for why in faults {
            self.fail(why);
        }
    }

    pub fn moment(&self) -> u64 {
        self.ledger.lock().checks
    }

    /// Whether the store has shown the document as public at any time since `moment`. This is
    /// stricter than the promise, which starts only with the answer.
    pub fn may_show(&self, id: &str, moment: u64) -> bool {
        let ledger = self.ledger.lock();
        ledger.foreign.contains(id)
            || ledger.last_public.get(id).is_some_and(|last| *last >= moment)
    }
}

fn summary(row: &Row) -> String {
    let names =
        ["id", "projectId", "typeId", "read", "parentFieldsPending", "parentFieldsToken", "work"];
    names.iter().map(|name| row.get(name)).join(" ")
}
