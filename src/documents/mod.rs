//! Document rows: finding the live one, and every guarded write of it.

pub mod create;
pub mod delete;
pub mod find;
pub mod moves;
pub mod reads;
pub mod staff;
pub mod write;

use crate::model::caller::Caller;
use crate::model::row::Partition;

/// A caller's request about one document.
#[derive(Clone, Debug)]
pub struct Target {
    pub caller: Caller,
    pub id: String,
    /// The project that the caller says it is in.
    pub project: Option<String>,
}

impl Target {
    fn hint(&self) -> Option<Partition> {
        self.project.as_deref().map(Partition::named)
    }
}
