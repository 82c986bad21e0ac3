//! The queue seam. The Functions host does the receiving, so only sending is ours.

mod account;
pub mod storage;

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Deserializer, Serialize};

pub use self::account::Account;
use crate::check::Check;
use crate::model::document::Document;
use crate::model::row::Partition;

/// Ids only: the walk reads the row, so a late or doubled message stamps the latest state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[expect(clippy::option_option, reason = "an absent key and a null one differ on the wire")]
pub struct Message {
    pub document_id: String,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    project_id: Option<Option<String>>,
    /// Present from the second attempt.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub attempt: Option<u32>,
}

fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

impl Message {
    pub fn about(document: &Document) -> Self {
        Self {
            document_id: document.id().into(),
            project_id: Some(document.text("projectId").map(Into::into)),
            attempt: None,
        }
    }

    /// Where to look first.
    pub fn hint(&self) -> Option<Partition> {
        self.project_id.clone().map(Partition::from)
    }
}

/// Delivers at least once, in any order, or not at all: the row's flag is what must not be lost.
#[async_trait]
pub trait Queue: Send + Sync {
    async fn send(&self, message: &Message, delay: Duration) -> anyhow::Result<()>;

    /// Finds faults in the queue's set-up.
    async fn diagnose(&self) -> Vec<Check>;
}
