//! Request units, from Microsoft's published charges by item size, and a budget of them.

use std::time::{Duration, Instant};

/// Kilobytes, the charge of a read, and of a write.
const PUBLISHED: [(f64, f64, f64); 6] = [
    (1.0, 1.00, 4.95),
    (2.0, 1.04, 6.29),
    (4.0, 1.14, 6.67),
    (8.0, 1.33, 7.04),
    (16.0, 1.67, 9.52),
    (32.0, 2.19, 11.23),
];
/// None is published. This is about what a query that finds nothing is seen to cost.
const PER_QUERY: f64 = 1.8;

/// Along straight lines between the published sizes, and beyond the last.
#[expect(clippy::cast_precision_loss, reason = "sizes are small")]
fn charges(bytes: usize) -> (f64, f64) {
    let size = (bytes as f64 / 1_024.0).max(1.0);
    let upper = PUBLISHED
        .iter()
        .skip(1)
        .position(|point| point.0 >= size)
        .map_or(PUBLISHED.len() - 1, |at| at + 1);
    let (low, high) = (PUBLISHED[upper - 1], PUBLISHED[upper]);
    let share = (size - low.0) / (high.0 - low.0);
    (low.1 + share * (high.1 - low.1), low.2 + share * (high.2 - low.2))
}

/// A page of a query or of the feed is charged as one item of its size.
pub fn read(bytes: usize, is_query: bool) -> f64 {
    charges(bytes).0 + if is_query { PER_QUERY } else { 0.0 }
}

pub fn write(bytes: usize) -> f64 {
    charges(bytes).1
}

/// Saves up one second's worth. A request is let in while anything is left, and may overdraw.
pub struct Budget {
    balance: f64,
    counted_at: Instant,
}

impl Budget {
    pub fn new() -> Self {
        Self { balance: 0.0, counted_at: Instant::now() }
    }

    /// How long a request must wait, if it must.
    pub fn wait(&mut self, per_second: f64) -> Option<Duration> {
        let elapsed = std::mem::replace(&mut self.counted_at, Instant::now()).elapsed();
        self.balance = (self.balance + elapsed.as_secs_f64() * per_second).min(per_second);
        (self.balance < 0.0).then(|| Duration::from_secs_f64(-self.balance / per_second))
    }

    pub fn spend(&mut self, units: f64) {
        self.balance -= units;
    }
}
