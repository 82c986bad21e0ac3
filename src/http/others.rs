//! Projects, pushes and search.

use axum::Json;
use axum::body::Body;
use axum::response::IntoResponse;
use serde_json::{Value, json};

use super::extract::Call;
use crate::eagle::{self, Pushed};
use crate::error::{Error, Result};
use crate::model::caller::Caller;
use crate::model::document_fields::Audience;
use crate::model::project::Project;
use crate::model::row::Row;
use crate::{projects, row};

fn shown(caller: &Caller, project: &Project) -> Json<Row> {
    let mut row = row! {
        "id": project.id(),
        "name": project.get("name"),
        "eagleId": project.get("eagleId"),
        "isPublished": project.acl().is_public(),
    };
    if caller.audience() == Audience::Admin {
        row.set("read", &project.acl());
    }
    Json(row)
}

pub async fn read_project(call: Call) -> Result<Json<Row>> {
    let caller = call.anyone().await?;
    Ok(shown(&caller, &projects::visible(&call.app, &caller, &call.id).await?))
}

pub async fn set_project(call: Call, body: Body) -> Result<Json<Row>> {
    let caller = call.writer().await?;
    Ok(shown(&caller, &projects::set(&call.app, &caller, &call.id, &call.json(body).await?).await?))
}

fn pushed(outcome: Pushed) -> Json<Value> {
    Json(match outcome {
        Pushed::Written { id, is_delete } => {
            json!({"id": id, "action": if is_delete { "delete" } else { "upsert" }})
        }
        Pushed::Stale(stored) => json!({"ok": true, "ignored": "stale", "eaglePushedAt": stored}),
        Pushed::Sealed => json!({"ok": true}),
    })
}

pub async fn push_document(call: Call, body: Body) -> Result<Json<Value>> {
    let caller = call.writer().await?;
    Box::pin(eagle::push_document(&call.app, &caller, &call.id, call.json(body).await?))
        .await
        .map(pushed)
}

pub async fn push_project(call: Call, body: Body) -> Result<Json<Value>> {
    let caller = call.writer().await?;
    eagle::push_project(&call.app, &caller, &call.id, call.json(body).await?).await.map(pushed)
}

pub async fn search(call: Call) -> Result<impl IntoResponse> {
    let caller = match call.anyone().await {
        Err(Error::Unauthenticated(_)) => Caller::anonymous(),
        caller => caller?,
    };
    let reply = Box::pin(crate::search::run(&call.app, &caller, &call.query)).await?;
    Ok(([("x-total-count", reply.count.to_string())], Json(reply.body)))
}
