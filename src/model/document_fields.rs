//! The allow-list of document fields: who sees each, and who may set it.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::column::{Kind, each};
use super::declaration::Declaration;
use super::row::Row;

/// Under every engine's limit for a value that is filtered on.
const MAX_VALUE_BYTES: usize = 2_000;
const MAX_LIST_ITEMS: usize = 1_000;
const MAX_DESCRIPTION_BYTES: usize = 30_000;

/// Each sees what those before it see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Audience {
    Public,
    Staff,
    Admin,
}

#[derive(Clone, Copy)]
pub struct Rule {
    pub audience: Audience,
    /// The type that a request may set it to. `None`: only the service sets it.
    pub kind: Option<Kind>,
    pub copyable: bool,
}

pub fn built_in(name: &str) -> Option<Rule> {
    use Audience::{Admin, Public, Staff};
    let (audience, kind) = match name {
        "displayName" | "documentFileName" | "description" | "type" | "milestone"
        | "projectPhase" | "documentAuthorType" | "documentAuthor" | "documentSource"
        | "region" | "eaoStatus" | "orcsClassification" | "edrmsRecordNumber" | "fileExt"
        | "mimeType" => (Public, Some(Kind::String)),
        "datePosted" | "dateUploaded" => (Public, Some(Kind::Date)),
        "sortOrder" | "legislation" => (Public, Some(Kind::Integer)),
        "isFeatured" | "contentExtracted" => (Public, Some(Kind::Boolean)),
        "id" | "projectId" | "eagleId" | "sourceSystem" | "isPublished" | "isDeleted"
        | "fileSize" | "createdAt" | "updatedAt" | "contentExtractedAt" | "contentPageCount"
        | "pageNumbered" | "pageCount" => (Public, None),
        "_etag"
        | "eaglePushedAt"
        | "sealedAt"
        | "levelHeldAt"
        | "scanStatus"
        | "uploadSha256"
        | "contentExtractionError"
        | "extraction"
        | "extractionMethod"
        | "chunkIngestFailures"
        | "chunkIngestFailedAt" => (Staff, None),
        "s3Key" => (Admin, Some(Kind::String)),
        "read" | "ownRead" | "vis" | "displayNameSort" | "pdfTitle" => (Admin, None),
        _ => return None,
    };
    // The first three are searched as text, and an ingest sets the last without a re-stamp.
    let special = ["displayName", "documentFileName", "description", "contentExtracted"];
    Some(Rule { audience, kind, copyable: kind.is_some() && !special.contains(&name) })
}

pub fn rule(name: &str, declaration: &Declaration) -> Option<Rule> {
    match declaration.field(name).filter(|_| name != "projectId") {
        Some(field) => {
            Some(Rule { audience: field.visible_to, kind: Some(field.kind), copyable: true })
        }
        None => built_in(name),
    }
}

pub fn is_visible(name: &str, audience: Audience, declaration: &Declaration) -> bool {
    rule(name, declaration).is_some_and(|rule| rule.audience <= audience)
}

/// The fields of `row` that `audience` may see. A field named in the row's own `vis` is for admins.
pub fn redact(row: &Row, audience: Audience, declaration: &Declaration) -> Row {
    let restricted = |name: &str| {
        audience < Audience::Admin && name != "id" && row.get("vis").get(name).is_some()
    };
    let shown = row
        .0
        .iter()
        .filter(|(name, _)| is_visible(name, audience, declaration) && !restricted(name));
    Row(shown.map(|(name, value)| (name.clone(), value.clone())).collect())
}

/// The part of a request body that is the caller's to set. What only the service sets is dropped,
/// so that a row can be read, changed and sent back.
pub fn accept(body: &Row, audience: Audience, declaration: &Declaration) -> Result<Row, String> {
    let mut accepted = Row::default();
    for (name, value) in &body.0 {
        if name.starts_with('_') || ["read", "ownRead"].contains(&name.as_str()) {
            continue;
        }
        let rule = rule(name, declaration).filter(|r| r.audience <= audience && name != "vis");
        let rule = rule.ok_or_else(|| format!("{name:?} is not a field that you can set"))?;
        if let Some(kind) = rule.kind {
            accepted.set(name, checked(name, kind, value)?);
        }
    }
    Ok(accepted)
}

pub fn checked(name: &str, kind: Kind, value: &Value) -> Result<Value, String> {
    let normal = kind.normalise(value);
    let fits = match (kind, value) {
        (_, Value::Null) => !["isFeatured", "contentExtracted"].contains(&name),
        (Kind::String, Value::String(_)) => true,
        (Kind::StringList, Value::Array(items)) => items.iter().all(Value::is_string),
        _ => !normal.is_null(),
    };
    if !fits {
        return Err(format!("{name} must be {}", kind.description()));
    }
    let limit = if name == "description" { MAX_DESCRIPTION_BYTES } else { MAX_VALUE_BYTES };
    if each(value).iter().filter_map(Value::as_str).any(|text| text.len() > limit) {
        return Err(format!("{name} is longer than {limit} bytes"));
    }
    if each(value).len() > MAX_LIST_ITEMS {
        return Err(format!("{name} has more than {MAX_LIST_ITEMS} items"));
    }
    Ok(match kind {
        Kind::String | Kind::StringList => value.clone(),
        _ => normal,
    })
}

/// Sorts names as people do: `Appendix 2` before `appendix 10`, and `Étude` with `Etude`.
pub fn sort_key(name: &str) -> String {
    static DIGITS: LazyLock<Regex> = LazyLock::new(|| Regex::new("[0-9]+").expect("valid"));
    let folded: String = name.nfkd().filter(|c| !is_combining_mark(*c)).collect();
    let spaced = folded.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
    let bare = spaced.trim_start_matches(|c: char| !c.is_alphanumeric());
    DIGITS.replace_all(bare, |run: &regex::Captures| format!("{:0>12}", &run[0])).into()
}
