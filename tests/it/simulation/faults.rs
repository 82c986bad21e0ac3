//! The seed's dice, and the delays and faults that they decide. All stay within the assumption: a
//! request lands within D or never, and clocks differ by less than D.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use restamp::store::Table;
use tokio_util::sync::CancellationToken;

use super::BOUND;
use super::promise::Promise;
use crate::support::intercept::{Fate, Meddler, Op};

pub struct Dice(Mutex<fastrand::Rng>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(Mutex::new(fastrand::Rng::with_seed(seed)))
    }

    pub fn below(&self, end: usize) -> usize {
        self.0.lock().usize(..end)
    }

    pub fn chance(&self, probability: f64) -> bool {
        probability > 0.0 && self.0.lock().f64() < probability
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn up_to(&self, span: Duration) -> Duration {
        Duration::from_millis(self.0.lock().u64(..u64::try_from(span.as_millis()).unwrap().max(1)))
    }
}

/// How likely each fault is in one run. Runs differ, since a rare race needs most faults off.
#[derive(Clone, Copy)]
pub struct Weather {
    slow_write: f64,
    stall: f64,
    error: f64,
    crash: f64,
    lag: f64,
    clocks: Clocks,
    pub lost_message: f64,
    /// Faults strike only at this kind of call, and there often.
    aim: Option<Op>,
}

#[derive(Clone, Copy)]
enum Clocks {
    Right,
    Skewed,
    /// Two writers often read the same time, as they only rarely do on skewed clocks.
    Coarse,
}

const AIMS: [Op; 7] = [
    Op::WriteChunks,
    Op::WriteChunks,
    Op::PUSH_CHUNKS,
    Op::PUSH_CHUNKS,
    Op::WRITE_ROW,
    Op::Heads,
    Op::Select(Table::Documents),
];

/// Timers round up, so "within D" keeps a little in hand.
const WITHIN_BOUND: Duration = BOUND.saturating_sub(Duration::from_millis(50));

impl Weather {
    pub const CALM: Self = Self {
        slow_write: 0.0,
        stall: 0.0,
        error: 0.0,
        crash: 0.0,
        lag: 0.0,
        clocks: Clocks::Right,
        lost_message: 0.0,
        aim: None,
    };

    pub fn of_the_day(dice: &Dice) -> Self {
        Self {
            slow_write: dice.pick(&[0.01, 0.05, 0.15]),
            stall: dice.pick(&[0.0, 0.003, 0.02]),
            error: dice.pick(&[0.0, 0.01, 0.05]),
            crash: dice.pick(&[0.0, 0.003, 0.02]),
            lag: dice.pick(&[0.0, 0.3]),
            clocks: dice.pick(&[Clocks::Right, Clocks::Skewed, Clocks::Coarse]),
            lost_message: dice.pick(&[0.0, 0.0, 0.5]),
            aim: dice.chance(0.6).then(|| dice.pick(&AIMS)),
        }
    }

    pub fn lag(&self, dice: &Dice) -> Duration {
        if dice.chance(self.lag) { dice.up_to(WITHIN_BOUND) } else { Duration::ZERO }
    }

    /// How far a clock is ahead, and how long it shows the same time.
    pub fn clock(&self, dice: &Dice) -> (Duration, Duration) {
        let fine = Duration::from_millis(1);
        match self.clocks {
            Clocks::Right => (Duration::ZERO, fine),
            Clocks::Skewed => {
                (dice.pick(&[Duration::ZERO, WITHIN_BOUND, dice.up_to(WITHIN_BOUND)]), fine)
            }
            Clocks::Coarse => (Duration::ZERO, BOUND / 2),
        }
    }

    fn at(self, op: Op) -> Self {
        match self.aim {
            None => self,
            Some(aim) if aim == op => {
                Self { slow_write: 0.5, stall: 0.15, error: 0.25, crash: 0.15, ..self }
            }
            Some(_) => Self { slow_write: 0.0, stall: 0.0, error: 0.0, crash: 0.0, ..self },
        }
    }
}

pub struct Faults {
    dice: Arc<Dice>,
    weather: Arc<Mutex<Weather>>,
    promise: Arc<Promise>,
    stopper: OnceLock<CancellationToken>,
}

impl Faults {
    pub fn new(dice: &Arc<Dice>, weather: &Arc<Mutex<Weather>>, promise: &Arc<Promise>) -> Self {
        Self {
            dice: dice.clone(),
            weather: weather.clone(),
            promise: promise.clone(),
            stopper: OnceLock::new(),
        }
    }

    pub fn can_kill(&self, stopper: CancellationToken) {
        self.stopper.set(stopper).unwrap();
    }

    fn latency(&self) -> Duration {
        self.dice.up_to(Duration::from_millis(30))
    }
}

#[async_trait]
impl Meddler for Faults {
    async fn before(&self, op: Op, _: usize) -> Fate {
        let (dice, weather) = (&self.dice, self.weather.lock().at(op));
        let delay =
            if dice.chance(weather.slow_write) { dice.up_to(WITHIN_BOUND) } else { self.latency() };
        let fate = if dice.chance(weather.error) {
            dice.pick(&[
                Fate::Refuse,
                Fate::Vanish,
                Fate::LoseReply,
                Fate::LandAfter { delay, is_answered: false },
            ])
        } else if op.is_write() {
            Fate::LandAfter { delay, is_answered: true }
        } else {
            tokio::time::sleep(self.latency()).await;
            Fate::Proceed
        };
        // The process dies with this request already sent.
        if dice.chance(weather.crash) {
            tracing::debug!(?op, "SIM crash");
            self.stopper.get().unwrap().cancel();
        }
        fate
    }

    fn landed(&self, op: Op) {
        self.promise.check_rows(op);
    }

    /// A reply can take any time, as can the process that reads it.
    async fn before_reply(&self, op: Op) {
        let stall = self.weather.lock().at(op).stall;
        let wait = if self.dice.chance(stall) {
            self.dice.up_to(self.dice.pick(&[BOUND / 4, BOUND * 6]))
        } else {
            self.latency()
        };
        tokio::time::sleep(wait).await;
    }
}
