//! What the sync keeps in the store. One record, so that one guarded write orders every pass.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::app::App;
use crate::error::Result;
use crate::model::time::Instant;
use crate::store::record::Record;

pub const RECORD: &str = "sync";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// Names this store to the indexes that it fills.
    pub store_id: String,
    pub watermark: Option<Watermark>,
    /// A comparison of everything that must end before the index counts as whole.
    pub owed: Option<Comparison>,
    /// The declaration under which the index was last compared in full.
    pub compared_version: u32,
    pub lease: Option<Lease>,
    /// By document.
    pub doubts: BTreeMap<String, Doubt>,
}

/// Holds only for the index and the declaration that it was made for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Watermark {
    /// Also in the index's owner entries.
    pub fill: String,
    pub version: u32,
    /// Of the chunks' feed and the documents'.
    pub positions: [String; 2],
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub id: String,
    pub version: u32,
    /// Entries may be missing, and not only lack a new field.
    pub is_refill: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub holder: String,
    pub since: Instant,
    /// Whose entries the holder may be pushing. Whoever takes the lease over doubts them.
    pub documents: BTreeSet<String>,
}

/// A document whose entries must be sent again: a push may land late, or one was refused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Doubt {
    pub due: Instant,
    /// A resend that starts after this ends the doubt.
    pub until: Instant,
    pub refusal: Option<String>,
}

pub async fn load(app: &App) -> Result<Record<State>> {
    Ok(Record::load(&*app.store, RECORD).await?)
}
