//! One finding of `restamp doctor`.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Ok,
    Warning,
    Problem,
}

#[derive(Clone, Debug, Serialize)]
pub struct Check {
    pub subject: String,
    pub verdict: Verdict,
    /// What is wrong and how to fix it. Empty when all is well.
    pub advice: String,
}

impl Check {
    /// A problem if there is any advice to give.
    pub fn new(subject: impl Into<String>, advice: Option<String>) -> Self {
        Self {
            subject: subject.into(),
            verdict: if advice.is_some() { Verdict::Problem } else { Verdict::Ok },
            advice: advice.unwrap_or_default(),
        }
    }

    #[must_use]
    pub fn as_warning(mut self) -> Self {
        if self.verdict == Verdict::Problem {
            self.verdict = Verdict::Warning;
        }
        self
    }
}
