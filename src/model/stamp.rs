//! The stamp: what every chunk copies from its document.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::acl::Acl;
use super::column::{Kind, READ, VERSION};
use super::declaration::Declaration;
use super::document::Document;
use super::row::Row;
use super::token::Token;

pub const STAMPED_AT: &str = "parentStampedAt";
pub const ITEM_HASH: &str = "itemHash";

#[derive(Clone, Debug, PartialEq)]
pub struct Stamp {
    fields: Row,
    read: Acl,
    version: u32,
}

impl Stamp {
    pub fn of(document: &Document, declaration: &Declaration) -> Self {
        let copy = |name: &str| (name.to_owned(), document.get(name).clone());
        Self {
            fields: Row(declaration.fields.iter().map(|field| copy(&field.name)).collect()),
            read: document.effective_acl(),
            version: declaration.version,
        }
    }

    /// By value, whatever the token. Null fields at the current version are stamped; an absent
    /// version never is.
    pub fn is_on(&self, chunk: &Row) -> bool {
        let read = chunk.strings(&READ.name);
        // Chunks from before the mirror was always written lack it, and it grants nothing.
        let mirror = chunk.get("isPublished");
        chunk.get(&VERSION.name) == self.version
            && !read.is_empty()
            && Acl::new(read) == self.read
            && (mirror.is_null() || mirror == self.read.is_public())
            && self.fields.0.iter().all(|(name, value)| chunk.get(name) == value)
    }

    pub fn values(&self) -> Row {
        self.fields
            .clone()
            .with(&VERSION.name, self.version)
            .with(&READ.name, &self.read)
            .with("isPublished", self.read.is_public())
    }

    pub fn columns(&self, token: Token) -> Row {
        self.values().with(STAMPED_AT, token)
    }

    /// The hash covers the stamp, and an ingest skips a chunk whose hash matches: so it must go.
    pub fn patch(&self, token: Token) -> Row {
        self.columns(token).with(ITEM_HASH, Value::Null)
    }

    /// `<version>:<hash of the values>`. This is stored, so its input must not change.
    pub fn digest(&self) -> String {
        let read = Kind::StringList.normalise(&(&self.read).into());
        let hash = Sha256::digest(json!([self.fields, read]).to_string());
        format!("{}:{}", self.version, BASE64_STANDARD.encode(&hash[..12]))
    }
}

/// The chunk columns that decide a walk, an ingest or a comparison: all of ours but the text.
pub fn head_columns(declaration: &Declaration) -> Vec<String> {
    let own = [
        "id",
        "_etag",
        "documentId",
        "pageNumber",
        "pageNumbered",
        "chunkIndex",
        "read",
        "isPublished",
        "parentFieldsVersion",
        STAMPED_AT,
        ITEM_HASH,
    ];
    let declared = declaration.fields.iter().map(|field| field.name.clone());
    own.into_iter().map(Into::into).chain(declared).collect()
}
