//! The routes under `/api`. Handlers parse, call the work and shape the reply: they hold no rules.

mod chunks;
mod documents;
mod extract;
mod middleware;
mod others;
mod reply;

use axum::Router;
use axum::http::StatusCode;
use axum::routing::{MethodRouter, get, post, put};

pub use self::extract::MAX_JSON_BYTES;
use crate::app::App;

/// Each path is also served with a trailing slash. None is rewritten, so that no request can be
/// steered out from under `/api`.
fn routes() -> [(&'static str, MethodRouter<App>); 13] {
    [
        ("documents", post(documents::create)),
        ("documents/scan", get(documents::scan)),
        ("documents/{id}", get(documents::read).put(documents::edit).delete(documents::delete)),
        ("documents/{id}/level", put(documents::set_level)),
        ("documents/{id}/published", put(documents::set_published)),
        ("documents/{id}/project", put(documents::move_to)),
        ("documents/{id}/chunks", get(chunks::list).post(chunks::ingest)),
        ("projects/{id}", get(others::read_project).put(others::set_project)),
        ("eagle/documents/{id}", put(others::push_document)),
        ("eagle/projects/{id}", put(others::push_project)),
        ("search", get(others::search)),
        ("status", get(others::status)),
        ("health", get(others::health)),
    ]
}

pub fn router(app: &App) -> Router {
    let mut router = Router::new();
    for (path, handlers) in routes() {
        router = router
            .route(&format!("/api/{path}/"), handlers.clone())
            .route(&format!("/api/{path}"), handlers);
    }
    router
        .fallback(|| async { reply::error(StatusCode::NOT_FOUND, "no such route") })
        .method_not_allowed_fallback(|| async {
            reply::error(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .layer(axum::middleware::from_fn_with_state(app.clone(), middleware::see_through))
        .layer(middleware::cors(&app.settings.cors_origins))
        .with_state(app.clone())
}
