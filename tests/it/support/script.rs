//! Faults and pauses that a test arranges, and counts of what an instance did.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::intercept::{Fate, Meddler, Op};

#[derive(Default)]
pub struct Script {
    cues: Mutex<Vec<Cue>>,
    standing: Mutex<BTreeMap<Op, Fate>>,
    /// Calls, and the items that they wrote.
    counts: Mutex<BTreeMap<Op, (usize, usize)>>,
}

struct Cue {
    /// `None` is any write.
    op: Option<Op>,
    passes: usize,
    fate: Fate,
    gate: Option<(oneshot::Sender<()>, oneshot::Receiver<()>)>,
}

/// Holds one call back. Dropping it holds the call for ever, as a crash would.
pub struct Gate {
    reached: oneshot::Receiver<()>,
    open: oneshot::Sender<()>,
}

impl Gate {
    pub async fn reached(&mut self) {
        let reached = tokio::time::timeout(Duration::from_secs(20), &mut self.reached).await;
        reached.expect("the call never came").expect("the instance is gone");
    }

    pub fn open(self) {
        let _ = self.open.send(());
    }
}

impl Script {
    /// Holds the call of this kind that comes after `passes` others.
    pub fn hold(&self, op: Op, passes: usize) -> Gate {
        self.gate(Some(op), passes)
    }

    pub fn hold_any_write(&self, passes: usize) -> Gate {
        self.gate(None, passes)
    }

    fn gate(&self, op: Option<Op>, passes: usize) -> Gate {
        let ((arrive, reached), (open, opened)) = (oneshot::channel(), oneshot::channel());
        self.cues.lock().push(Cue {
            op,
            passes,
            fate: Fate::Proceed,
            gate: Some((arrive, opened)),
        });
        Gate { reached, open }
    }

    pub fn once(&self, op: Op, passes: usize, fate: Fate) {
        self.cues.lock().push(Cue { op: Some(op), passes, fate, gate: None });
    }

    pub fn always(&self, op: Op, fate: Fate) {
        self.standing.lock().insert(op, fate);
    }

    pub fn calls(&self, op: Op) -> usize {
        self.counts.lock().get(&op).map_or(0, |counts| counts.0)
    }

    pub fn items(&self, op: Op) -> usize {
        self.counts.lock().get(&op).map_or(0, |counts| counts.1)
    }

    pub fn all_calls(&self) -> usize {
        self.counts.lock().values().map(|counts| counts.0).sum()
    }

    pub fn all_writes(&self) -> usize {
        self.counts.lock().iter().filter(|(op, _)| op.is_write()).map(|(_, counts)| counts.0).sum()
    }

    /// Forgets the counts and every arrangement.
    pub fn reset(&self) {
        self.counts.lock().clear();
        self.cues.lock().clear();
        self.standing.lock().clear();
    }

    fn take_cue(&self, op: Op) -> Option<Cue> {
        let mut cues = self.cues.lock();
        let applies = |cue: &Cue| cue.op.map_or(op.is_write(), |cued| cued == op);
        let due =
            cues.iter().position(|cue| applies(cue) && cue.passes == 0).map(|at| cues.remove(at));
        cues.iter_mut()
            .filter(|cue| applies(cue))
            .for_each(|cue| cue.passes = cue.passes.saturating_sub(1));
        due
    }
}

#[async_trait]
impl Meddler for Script {
    async fn before(&self, op: Op, items: usize) -> Fate {
        self.counts
            .lock()
            .entry(op)
            .and_modify(|n| *n = (n.0 + 1, n.1 + items))
            .or_insert((1, items));
        let Some(cue) = self.take_cue(op) else {
            return self.standing.lock().get(&op).copied().unwrap_or(Fate::Proceed);
        };
        if let Some((arrive, opened)) = cue.gate {
            let _ = arrive.send(());
            if opened.await.is_err() {
                std::future::pending::<()>().await;
            }
        }
        cue.fate
    }
}
