//! `/api/status` and its page.

use axum::Json;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS,
};
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::extract::Call;
use crate::error::{Error, Result};
use crate::status::{self, Status, details};

/// The page's own files and the API, and nothing else.
const POLICY: &str = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const SCRIPT: &str = "text/javascript; charset=utf-8";
/// The page holds no data. It asks for a credential, and sends that with each call.
const FILES: [(&str, &str, &str); 10] = [
    ("", "text/html; charset=utf-8", include_str!("page/index.html")),
    ("page.css", "text/css; charset=utf-8", include_str!("page/page.css")),
    ("page.js", SCRIPT, include_str!("page/page.js")),
    ("api.js", SCRIPT, include_str!("page/api.js")),
    ("document.js", SCRIPT, include_str!("page/document.js")),
    ("dom.js", SCRIPT, include_str!("page/dom.js")),
    ("editor.js", SCRIPT, include_str!("page/editor.js")),
    ("overview.js", SCRIPT, include_str!("page/overview.js")),
    ("reconciles.js", SCRIPT, include_str!("page/reconciles.js")),
    ("search.js", SCRIPT, include_str!("page/search.js")),
];

pub async fn counts(call: Call) -> Result<Json<Status>> {
    call.signed_in().await?;
    status::read(&call.app).await.map(Json)
}

pub async fn overview(call: Call) -> Result<Json<Value>> {
    details::overview(&call.app, &call.staff().await?).await.map(Json)
}

pub async fn document(call: Call) -> Result<Json<Value>> {
    details::document(&call.app, &call.target(call.staff().await?)).await.map(Json)
}

pub async fn page(call: Call) -> Result<impl IntoResponse> {
    let (_, kind, text) =
        FILES.into_iter().find(|(name, ..)| *name == call.id).ok_or(Error::NotFound("File"))?;
    let headers = [
        (CONTENT_TYPE, kind),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-cache"),
    ];
    Ok((headers, text))
}

/// 503 while the store does not answer.
pub async fn health(call: Call) -> Result<Json<Value>> {
    call.app.declared.recent().await?;
    Ok(Json(json!({"status": "ok", "version": env!("CARGO_PKG_VERSION")})))
}
