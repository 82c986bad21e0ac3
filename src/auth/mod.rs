//! Turns a request's credential into a [`Caller`]. What a caller may do is decided in the model.

pub mod admin_key;
mod bearer;
pub mod keys;

use axum::http::HeaderMap;
use azure_core::credentials::Secret;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub use self::bearer::Authenticator;
use crate::app::App;
use crate::error::{Error, Result};
use crate::model::caller::Caller;

const BAD_KEY: Error = Error::Unauthenticated("the API key is not valid");

/// Anonymous if the request carries no credential, and an error if it carries a bad one.
pub async fn identify(app: &App, headers: &HeaderMap) -> Result<Caller> {
    let header = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
    let settings = &app.settings.auth;
    if let Some(key) = header("x-api-key").filter(|key| !key.is_empty()) {
        if is_secret(&key, settings.admin_key.as_ref()) {
            return Ok(Caller::admin());
        }
        return keys::by_secret(app, &key).await?.ok_or(BAD_KEY);
    }
    // The gateway adds its secret to anonymous traffic too, which then names no subscription.
    let subscription = header("x-apim-subscription").filter(|name| !name.is_empty());
    if let Some((secret, name)) = header("x-gateway-secret").zip(subscription) {
        if !is_secret(&secret, settings.gateway_secret.as_ref()) {
            return Err(Error::Unauthenticated("the gateway secret is not valid"));
        }
        let caller = keys::by_subscription(app, &name).await?;
        return caller.ok_or(Error::Unauthenticated("the gateway subscription has no valid key"));
    }
    let authorization = header("authorization").unwrap_or_default();
    match authorization.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
    {
        Some((_, token)) => app.authenticator.check(settings.issuer.as_ref(), token.trim()).await,
        None => Ok(Caller::anonymous()),
    }
}

/// Hashed first, so that the time taken tells nothing of the length either.
fn is_secret(given: &str, secret: Option<&Secret>) -> bool {
    secret.is_some_and(|secret| {
        Sha256::digest(given)[..].ct_eq(&Sha256::digest(secret.secret())).into()
    })
}
