//! The one place where errors become statuses.

use axum::Json;
use axum::http::StatusCode;
use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::response::{IntoResponse, Response};
use serde_json::json;

use crate::error::Error;
use crate::index::IndexError;
use crate::model::row::nonce;
use crate::store::StoreError;

pub fn error(status: StatusCode, text: &str) -> Response {
    (status, Json(json!({"error": text}))).into_response()
}

pub fn internal_error() -> Response {
    let body = json!({"success": false, "error": "Internal server error"});
    (StatusCode::INTERNAL_SERVER_ERROR, Json(body)).into_response()
}

fn unavailable(text: &str) -> Response {
    ([(RETRY_AFTER, "5")], error(StatusCode::SERVICE_UNAVAILABLE, text)).into_response()
}

/// What a back end said goes to the log, and never to the caller.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let text = self.to_string();
        match self {
            Self::Invalid(_) => error(StatusCode::BAD_REQUEST, &text),
            Self::Unauthenticated(_) => {
                ([(WWW_AUTHENTICATE, "Bearer")], error(StatusCode::UNAUTHORIZED, &text))
                    .into_response()
            }
            Self::Forbidden(_) => error(StatusCode::FORBIDDEN, &text),
            Self::NotFound(_) => error(StatusCode::NOT_FOUND, &text),
            Self::NoParent { code } => {
                (StatusCode::NOT_FOUND, Json(json!({"error": text, "code": code}))).into_response()
            }
            Self::Conflict(_) | Self::Store(StoreError::Lost) => error(StatusCode::CONFLICT, &text),
            Self::TooLarge(_) => error(StatusCode::PAYLOAD_TOO_LARGE, &text),
            Self::Busy(_) => unavailable(&text),
            Self::Store(_) => {
                tracing::error!(error = text, "a request failed in the store");
                unavailable("the store is not available")
            }
            Self::Index(_) | Self::ForeignIndex => {
                let is_drift = matches!(self, Self::Index(IndexError::Schema(_)));
                let code = if is_drift { "SEARCH_SCHEMA_DRIFT" } else { "SEARCH_UPSTREAM" };
                let trace_id = nonce();
                tracing::error!(error = text, trace_id, "a request failed in the search index");
                let body =
                    json!({"error": "the search index failed", "code": code, "traceId": trace_id});
                (StatusCode::BAD_GATEWAY, Json(body)).into_response()
            }
            Self::Internal(_) => {
                tracing::error!(error = text, "a request failed");
                internal_error()
            }
        }
    }
}
