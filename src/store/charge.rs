//! Adds up the request units that one job spends.

use std::cell::Cell;

tokio::task_local! {
    static SPENT: Cell<f64>;
}

pub fn add(units: f64) {
    // Outside `metered` nobody is counting.
    let _ = SPENT.try_with(|spent| spent.set(spent.get() + units));
}

pub async fn metered<T>(job: impl Future<Output = T>) -> (T, f64) {
    SPENT.scope(Cell::new(0.0), async { (job.await, SPENT.with(Cell::get)) }).await
}
