//! Shares the RU budget within a process: batches take what they can, and give way to the
//! single-row requests that a caller is waiting for.

use std::time::Duration;

use azure_data_cosmos::CosmosError;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::store::{Result, StoreError, charge};

const FIRST_WINDOW: f64 = 16.0;
const MAX_WINDOW: f64 = 32.0;
const UNSTATED_WAIT: Duration = Duration::from_millis(100);
/// Two refusals this far apart measure the budget. Further apart, we may have been idle.
const MEASURABLE: std::ops::Range<f64> = 0.2..3.0;
/// The share of the measured budget that batches start from.
const SHARE: f64 = 0.96;
/// The share grows by this times the square of the seconds since the last refusal.
const PROBING: f64 = 0.0004;

pub enum Attempt {
    Landed { charge: f64 },
    Throttled(Duration),
    Failed(StoreError),
}

impl Attempt {
    pub fn throttled(millis: Option<u64>) -> Self {
        Self::Throttled(millis.map_or(UNSTATED_WAIT, Duration::from_millis))
    }
}

/// `Some` if the service turned the request away and asks for it again.
pub fn retry_after(error: &CosmosError) -> Option<Duration> {
    let stated = error.response().and_then(|response| response.headers().retry_after_ms);
    let refused = error.status().is_throttled() || error.status().is_retry_with();
    refused.then(|| stated.map_or(UNSTATED_WAIT, Duration::from_millis))
}

pub struct Throttle {
    patience: Duration,
    state: Mutex<State>,
    /// Batches start in the order in which they came.
    queue: tokio::sync::Mutex<()>,
    finished: Notify,
}

struct State {
    in_flight: u32,
    window: f64,
    next_start: Instant,
    last_charge: f64,
    /// When the service last said that the budget would be free again.
    drained_at: Option<Instant>,
    spent_since_drained: f64,
    /// RU per second.
    budget: Option<f64>,
}

impl State {
    /// How long the budget takes to earn one batch.
    fn pace(&self, now: Instant) -> Duration {
        let (Some(budget), Some(drained_at)) = (self.budget, self.drained_at) else {
            return Duration::ZERO;
        };
        let calm = (now - drained_at).as_secs_f64();
        Duration::from_secs_f64(self.last_charge / (budget * (SHARE + PROBING * calm * calm)))
    }

    fn refused(&mut self, wait: Duration) {
        let now = Instant::now();
        let free_at = now + wait;
        let gap = self.drained_at.map(|earlier| (free_at - earlier).as_secs_f64());
        // Refusals that come together are one event.
        if gap.is_none_or(|gap| gap >= MEASURABLE.start) {
            let gap = gap.filter(|gap| MEASURABLE.contains(gap) && self.spent_since_drained > 0.0);
            self.budget = gap.map(|gap| self.spent_since_drained / gap);
            self.drained_at = Some(free_at);
            self.spent_since_drained = 0.0;
            self.window = (self.window / 2.0).max(1.0);
        }
        // Earning a batch before sending it leaves room for single-row requests.
        self.next_start = self.next_start.max(free_at + self.pace(now).max(wait / 8));
    }

    fn landed(&mut self, charge: f64) {
        self.last_charge = charge;
        self.spent_since_drained += charge;
        let step = if self.drained_at.is_some() { 1.0 / self.window } else { 1.0 };
        self.window = (self.window + step).min(MAX_WINDOW);
    }
}

struct Slot<'a>(&'a Throttle);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        self.0.state.lock().in_flight -= 1;
        self.0.finished.notify_one();
    }
}

impl Throttle {
    pub fn new(patience: Duration) -> Self {
        let state = State {
            in_flight: 0,
            window: FIRST_WINDOW,
            next_start: Instant::now(),
            last_charge: 0.0,
            drained_at: None,
            spent_since_drained: 0.0,
            budget: None,
        };
        Self {
            patience,
            state: Mutex::new(state),
            queue: tokio::sync::Mutex::default(),
            finished: Notify::new(),
        }
    }

    pub async fn interactive<T, F>(&self, send: impl Fn() -> F) -> azure_data_cosmos::Result<T>
    where
        F: Future<Output = azure_data_cosmos::Result<T>>,
    {
        let give_up = Instant::now() + self.patience / 2;
        loop {
            let outcome = Box::pin(send()).await;
            let Some(wait) = outcome.as_ref().err().and_then(retry_after) else {
                return outcome;
            };
            self.state.lock().refused(wait);
            if Instant::now() + wait > give_up {
                return outcome;
            }
            sleep(wait).await;
        }
    }

    pub async fn bulk<F: Future<Output = Attempt>>(&self, send: impl Fn() -> F) -> Result<()> {
        let give_up = Instant::now() + self.patience;
        loop {
            let _slot =
                timeout_at(give_up, self.slot()).await.map_err(|_| StoreError::Throttled)?;
            match send().await {
                Attempt::Landed { charge } => {
                    charge::add(charge);
                    self.state.lock().landed(charge);
                    return Ok(());
                }
                Attempt::Throttled(wait) => self.state.lock().refused(wait),
                Attempt::Failed(error) => return Err(error),
            }
        }
    }

    async fn slot(&self) -> Slot<'_> {
        let _first_in_line = self.queue.lock().await;
        loop {
            let now = Instant::now();
            let not_before = {
                let mut state = self.state.lock();
                if f64::from(state.in_flight + 1) > state.window {
                    None
                } else if now < state.next_start {
                    Some(state.next_start)
                } else {
                    state.in_flight += 1;
                    state.next_start = now + state.pace(now);
                    return Slot(self);
                }
            };
            match not_before {
                Some(instant) => sleep_until(instant).await,
                None => self.finished.notified().await,
            }
        }
    }
}
