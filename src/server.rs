//! Listening. The port is open before the back ends are, since the host gives a handler only 30 s
//! to answer.

use std::net::Ipv4Addr;

use anyhow::Context;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::routing::get;
use axum::serve::ListenerExt;
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::sync::oneshot;
use tower::ServiceExt;

use crate::app::{App, Seams};
use crate::auth::admin_key;
use crate::settings::Settings;
use crate::{background, host, http};

pub fn router(app: &App) -> Router {
    let api = http::router(app);
    if app.settings.under_host { api.merge(host::router(app)) } else { api }
}

pub async fn listen(port: u16) -> anyhow::Result<TcpListener> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    listener.with_context(|| format!("cannot listen on 127.0.0.1:{port}"))
}

/// Ends only with an error. Requests that come before the back ends are open wait for them.
pub async fn serve(listener: TcpListener, mut settings: Settings) -> anyhow::Result<()> {
    tracing::info!("listening on http://{}", listener.local_addr()?);
    let (opened, routes) = oneshot::channel::<Router>();
    let routes = routes.shared();
    let forward = |request: Request| async move {
        match routes.await {
            Ok(routes) => routes.oneshot(request).await.into_response(),
            Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
        }
    };
    // The host polls this path, so it is cheap and not logged.
    let front = Router::new().route("/", get("restamp")).fallback(forward);
    let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
    let open = async {
        let app = tokio::task::spawn_blocking(move || {
            let seams = Seams::open(&settings)?;
            admin_key::provide(&mut settings)?;
            anyhow::Ok(App::new(settings, seams))
        });
        let app = app.await??;
        background::start(&app);
        drop(opened.send(router(&app)));
        anyhow::Ok(())
    };
    tokio::try_join!(open, async { Ok(axum::serve(listener, front).await?) }).map(drop)
}
