//! The token that orders the writers of one document's chunks.

use serde_json::Value;

use super::time::Instant;

/// The year 9000. Nothing could be minted above a token at the end of the format's range.
const LATEST_CREDIBLE: Instant = Instant(221_845_392_000_000);

/// Looks like a time but needs no agreement between clocks: each is minted above the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Token(Instant);

impl Token {
    pub fn after(previous: Option<Self>, now: Instant) -> Self {
        Self(previous.map_or(now, |Self(last)| now.max(Instant(last.0 + 1))))
    }

    /// An unreadable token counts as none, which is older than every token.
    pub fn read(value: &Value) -> Option<Self> {
        let instant = Instant::parse(value.as_str()?)?;
        (instant < LATEST_CREDIBLE).then_some(Self(instant))
    }

    pub fn instant(self) -> Instant {
        self.0
    }
}

impl From<Token> for Value {
    fn from(token: Token) -> Self {
        token.0.iso().into()
    }
}
