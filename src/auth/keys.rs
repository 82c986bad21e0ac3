//! Stored API keys, `demi_<environment>_<id>_<secret>`. Only the secret's hash is kept. Each
//! request reads the row, so a revocation takes effect at once.

use std::time::Duration;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use super::is_secret;
use crate::app::App;
use crate::error::{Error, Result};
use crate::model::caller::{Caller, Credential};
use crate::model::row::{Row, check_id, nonce};
use crate::model::time::Instant;
use crate::retry::{self, FOR_OURSELVES};
use crate::row;
use crate::store::Table;

const NOTE_USE_EVERY: Duration = Duration::from_secs(3_600);

pub struct NewKey {
    pub name: String,
    pub roles: Vec<String>,
    /// `None` reaches every project.
    pub projects: Option<Vec<String>>,
    pub expires_at: Option<Instant>,
    /// The identity of the gateway subscription of this name, which has no secret of its own.
    pub is_gateway: bool,
}

fn hash(secret: &str) -> String {
    format!("{:02x}", Sha256::digest(secret).iter().format(""))
}

/// Returns the key's id and, but for a gateway identity, the key itself.
pub async fn issue(app: &App, new: NewKey) -> Result<(String, Option<String>)> {
    let id = if new.is_gateway { format!("apim:{}", new.name) } else { nonce()[..12].into() };
    check_id(&id).map_err(Error::Invalid)?;
    let secret = (!new.is_gateway).then(|| nonce() + &nonce());
    let revoked = app.store.by_id(Table::ApiKeys, &id).await?;
    if revoked.as_ref().is_some_and(|row| is_valid(app, row)) {
        return Err(Error::Conflict(format!("the key {id} exists: revoke it first")));
    }
    let row = row! {
        "id": id,
        "_etag": revoked.as_ref().map(Row::etag),
        "name": new.name,
        "hash": secret.as_deref().map(hash),
        "roles": new.roles,
        "projectScope": new.projects,
        "createdAt": app.now().iso(),
        "expiresAt": new.expires_at.map(Instant::iso),
        "revokedAt": null,
        "lastUsedAt": null,
    };
    app.store.put(Table::ApiKeys, &row).await?;
    let key = secret.map(|secret| format!("demi_{}_{id}_{secret}", app.settings.auth.environment));
    Ok((id, key))
}

pub async fn list(app: &App) -> Result<Vec<Row>> {
    let mut rows = app.store.select(Table::ApiKeys, &[], None).await?;
    for row in &mut rows {
        row.remove("hash");
    }
    Ok(rows.into_iter().map(Row::without_system_fields).collect())
}

pub async fn revoke(app: &App, id: &str) -> Result<()> {
    retry::rebuilding(FOR_OURSELVES, || async {
        let row = app.store.by_id(Table::ApiKeys, id).await?.ok_or(Error::NotFound("Key"))?;
        Ok(app
            .store
            .put(Table::ApiKeys, &row.with("revokedAt", app.now().iso()))
            .await
            .map(drop)?)
    })
    .await
}

pub(super) async fn by_secret(app: &App, key: &str) -> Result<Option<Caller>> {
    let rest = key.strip_prefix(&format!("demi_{}_", app.settings.auth.environment));
    let Some((id, secret)) = rest.and_then(|rest| rest.split_once('_')) else { return Ok(None) };
    let matches = |row: &Row| {
        is_secret(&hash(secret), row.text("hash").map(|h| h.to_lowercase().into()).as_ref())
    };
    Ok(read(app, id).await?.filter(matches).map(|row| admit(app, row)))
}

pub(super) async fn by_subscription(app: &App, name: &str) -> Result<Option<Caller>> {
    Ok(read(app, &format!("apim:{name}")).await?.map(|row| admit(app, row)))
}

async fn read(app: &App, id: &str) -> Result<Option<Row>> {
    if check_id(id).is_err() {
        return Ok(None);
    }
    Ok(app.store.by_id(Table::ApiKeys, id).await?.filter(|row| is_valid(app, row)))
}

/// An expiry that cannot be read has passed.
fn is_valid(app: &App, row: &Row) -> bool {
    let expiry = row.text("expiresAt").and_then(Instant::parse);
    row.get("revokedAt").is_null() && (row.get("expiresAt").is_null() || expiry > Some(app.now()))
}

fn admit(app: &App, row: Row) -> Caller {
    let mut caller = Caller::new(Credential::StoredKey(row.id().into()), row.strings("roles"));
    if !row.get("projectScope").is_null() {
        caller = caller.limited_to(row.strings("projectScope"));
    }
    let last_used = row.text("lastUsedAt").and_then(Instant::parse).unwrap_or_default();
    if app.now().since(last_used) > NOTE_USE_EVERY {
        let (store, row) = (app.store.clone(), row.with("lastUsedAt", app.now().iso()));
        // Guarded, so it cannot undo a revocation. If it fails, the next use tries again.
        app.spawn(async move { store.put(Table::ApiKeys, &row).await.ok() });
    }
    caller
}
