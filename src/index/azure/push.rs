//! Pushing edits within the service's limits, and reading each item's result.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::AiSearch;
use super::keys::{MAX_KEY_LENGTH, key};
use crate::index::remote::malformed;
use crate::index::{Edit, Index, IndexError, Refusal, Result};
use crate::model::column::{DOCUMENT_ID, spell};
use crate::model::layout::{Dataset, Layout};

const MAX_ITEMS: usize = 1_000;
/// The service allows 16 MB.
const MAX_BYTES: usize = 15_000_000;
const POLL: Duration = Duration::from_millis(100);
const MAX_POLLS: usize = 50;

/// An edit to look for, to learn when the writes before it have become searchable.
pub struct Probe {
    layout: Layout,
    edit: Edit,
}

/// The edits of one request, by key.
type Batch<'a> = BTreeMap<String, (&'a Edit, Value)>;

pub async fn write(index: &AiSearch, layout: &Layout, edits: &[Edit]) -> Result<Vec<Refusal>> {
    let (mut batch, mut bytes, mut refusals) = (Batch::new(), 0, Vec::new());
    for edit in edits {
        let key = key(layout.dataset, edit.id(layout));
        let item = item(layout, edit, &key);
        let size = item.to_string().len() + 1;
        // Either fault would fail the whole request.
        if key.len() > MAX_KEY_LENGTH || size > MAX_BYTES {
            let reason = "its id or its text is too long for the service".into();
            refusals.push(Refusal { id: edit.id(layout).into(), reason });
            continue;
        }
        if batch.len() == MAX_ITEMS || bytes + size > MAX_BYTES {
            send(index, layout, std::mem::take(&mut batch), &mut refusals).await?;
            bytes = 0;
        }
        bytes += size;
        batch.insert(key, (edit, item));
    }
    send(index, layout, batch, &mut refusals).await?;
    let landed = |edit: &&Edit| refusals.iter().all(|refusal| refusal.id != edit.id(layout));
    if let Some(edit) = edits.iter().rfind(landed) {
        let mut probes = index.unconfirmed.lock();
        probes.retain(|probe| probe.layout.dataset != layout.dataset);
        probes.push(Probe { layout: layout.clone(), edit: edit.clone() });
    }
    Ok(refusals)
}

/// A merge keeps the fields that others added. Since the text is always sent, one that meets no
/// entry may create it.
fn item(layout: &Layout, edit: &Edit, key: &str) -> Value {
    let Edit::Put(entry) = edit else {
        return json!({"@search.action": "delete", "id": key});
    };
    let mut item = entry.clone().with("@search.action", "mergeOrUpload").with("id", key);
    if layout.dataset == Dataset::Documents {
        item.remove(&DOCUMENT_ID.name);
    }
    item.into()
}

async fn send(
    index: &AiSearch,
    layout: &Layout,
    mut batch: Batch<'_>,
    refusals: &mut Vec<Refusal>,
) -> Result<()> {
    let mut waits = index.remote.backoff();
    while !batch.is_empty() {
        let items: Vec<_> = batch.values().map(|(_, item)| item).collect();
        let reply = index.post(layout.dataset, "search.index", &json!({"value": items})).await?;
        let results = reply["value"].as_array().filter(|results| results.len() == batch.len());
        // A 207 is a success too, and results come in no stated order.
        for result in results.ok_or_else(|| malformed("result for each item"))? {
            if matches!(result["statusCode"].as_u64(), Some(409 | 422 | 429 | 503)) {
                continue;
            }
            let (edit, _) =
                batch.remove(&spell(&result["key"])).ok_or_else(|| malformed("known key"))?;
            if result["status"] != true {
                let reason = spell(&result["errorMessage"]);
                refusals.push(Refusal { id: edit.id(layout).into(), reason });
            }
        }
        if !batch.is_empty() {
            let items = batch.len();
            let overloaded =
                || IndexError::Refused(format!("it is too busy to take {items} items"));
            let wait = waits.next().ok_or_else(overloaded)?;
            tracing::warn!(items, ?wait, "the search index is pushing back");
            tokio::time::sleep(wait).await;
        }
    }
    Ok(())
}

/// An accepted write is durable at once but searchable only later, with no stated bound. Waiting
/// for the last one is as close as the service lets us come.
pub async fn await_searchable(index: &AiSearch) -> Result<()> {
    let probes = std::mem::take(&mut *index.unconfirmed.lock());
    for Probe { layout, edit } in probes {
        let expected = match &edit {
            Edit::Put(entry) => Some(layout.entry(entry)),
            Edit::Remove(_) => None,
        };
        for _ in 0..MAX_POLLS {
            tokio::time::sleep(POLL).await;
            if (index as &dyn Index).entries(&layout, &[edit.id(&layout)]).await?.pop() == expected
            {
                break;
            }
        }
    }
    Ok(())
}
