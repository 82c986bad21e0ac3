//! Wall-clock time, and the one assumption that marks and leases rest on.

use std::ops::Add;
use std::time::Duration;

use chrono::{DateTime, SecondsFormat, Utc};
use serde::{Deserialize, Serialize};

/// Milliseconds since the epoch, on one machine's clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Instant(pub i64);

impl Instant {
    pub fn parse(rfc3339: &str) -> Option<Self> {
        let time = DateTime::parse_from_rfc3339(rfc3339).ok()?;
        Some(Self(time.timestamp_millis()))
    }

    /// `YYYY-MM-DDTHH:MM:SS.mmmZ`, which sorts as text.
    pub fn iso(self) -> String {
        DateTime::from_timestamp_millis(self.0)
            .unwrap_or_default()
            .to_rfc3339_opts(SecondsFormat::Millis, true)
    }

    /// Zero if `earlier` is in fact later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }
}

impl Add<Duration> for Instant {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        let millis = span.as_millis().try_into().unwrap_or(i64::MAX);
        Self(self.0.saturating_add(millis))
    }
}

pub trait Clock: Send + Sync {
    fn now(&self) -> Instant;
}

pub struct SystemClock;

impl Clock for SystemClock {
    fn now(&self) -> Instant {
        Instant(Utc::now().timestamp_millis())
    }
}

/// D: a request lands within it or never, and clocks differ by less than it.
///
/// A mark, a lease or a read taken at `since` allows sending for D. What was sent lands within
/// another D, and an observer's clock may be off by a third. After 3 D nothing more can arrive.
#[derive(Clone, Copy, Debug)]
pub struct Bound(pub Duration);

impl Bound {
    pub fn allows_sending(self, since: Instant, now: Instant) -> bool {
        now.since(since) < self.0
    }

    pub fn needs_renewal(self, since: Instant, now: Instant) -> bool {
        now.since(since) >= self.0 / 2
    }

    pub fn horizon(self) -> Duration {
        self.0 * 3
    }

    pub fn has_outlived(self, since: Instant, now: Instant) -> bool {
        now.since(since) > self.horizon()
    }
}

/// When a long job must stop and leave the rest for later.
#[derive(Clone, Copy, Debug)]
pub struct Deadline(Option<tokio::time::Instant>);

impl Deadline {
    pub const NEVER: Self = Self(None);

    pub fn after(span: Duration) -> Self {
        Self(Some(tokio::time::Instant::now() + span))
    }

    pub fn has_passed(self) -> bool {
        self.0.is_some_and(|end| tokio::time::Instant::now() >= end)
    }
}
