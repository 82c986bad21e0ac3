//! The one error type of the work. `http::reply` maps it to statuses.

use crate::index::IndexError;
use crate::store::StoreError;

pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    Unauthenticated(&'static str),
    #[error("{0}")]
    Forbidden(&'static str),
    /// Also for what exists but is hidden from the caller.
    #[error("{0} not found")]
    NotFound(&'static str),
    #[error("Parent not found")]
    NoParent { code: &'static str },
    #[error("{0}")]
    Conflict(String),
    #[error("{0}")]
    TooLarge(String),
    /// The same request should succeed later.
    #[error("{0}")]
    Busy(String),
    #[error(
        "the search index holds entries that this store did not put there: name an empty index, \
         or the store that filled it"
    )]
    ForeignIndex,
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error(transparent)]
    Index(#[from] IndexError),
    #[error("{0:#}")]
    Internal(#[from] anyhow::Error),
}

impl Error {
    pub const LOST: Self = Self::Store(StoreError::Lost);
    pub const NO_DOCUMENT: Self = Self::NotFound("Document");
    pub const NO_PROJECT: Self = Self::NotFound("Project");

    pub fn is_lost(&self) -> bool {
        matches!(self, Self::Store(StoreError::Lost))
    }
}
