//! `/api/documents/{id}/chunks`.

use axum::Json;
use axum::body::Body;
use axum::http::header::CONTENT_TYPE;
use futures::TryStreamExt;
use serde_json::{Value, json};
use tokio_util::io::StreamReader;

use super::extract::Call;
use crate::documents::reads;
use crate::error::Result;
use crate::ingest::{self, Ingested, body};
use crate::model::row::Row;

const MAX_PAGE_SIZE: usize = 2_000;
const LINE_TYPES: [&str; 3] = ["application/x-ndjson", "application/ndjson", "application/jsonl"];

pub async fn list(call: Call) -> Result<Json<Value>> {
    let target = call.target(call.signed_in().await?);
    let page = call.count("page", 1, usize::MAX)?;
    let size = call.count("pageSize", MAX_PAGE_SIZE, MAX_PAGE_SIZE)?;
    let document = reads::for_reading(&call.app, &target).await?;
    let (chunks, count) =
        reads::chunks(&call.app, &document, (page - 1).saturating_mul(size), size).await?;
    let item = |chunk: &Row| {
        json!({
            "chunkId": chunk.id(),
            "documentId": chunk.owner(),
            "projectId": chunk.get("projectId"),
            "pageNumber": chunk.get("pageNumber"),
            "content": chunk.get("content"),
        })
    };
    let items: Vec<_> = chunks.iter().map(item).collect();
    Ok(Json(json!({"items": items, "count": count, "page": page, "pageSize": size})))
}

pub async fn ingest(call: Call, body: Body) -> Result<Json<Value>> {
    let target = call.target(call.writer().await?);
    let content_type = call.headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    let essence = content_type.and_then(|value| value.split(';').next()).unwrap_or_default();
    let is_streamed = LINE_TYPES.iter().any(|known| known.eq_ignore_ascii_case(essence.trim()));
    let body = if is_streamed {
        call.refuse_compression()?;
        body::Body::Lines(StreamReader::new(body.into_data_stream().map_err(std::io::Error::other)))
    } else {
        body::Body::Json(call.json(body).await?)
    };
    let force = call.parsed("force", "true or false")?.unwrap_or(false);
    let mut reply = match Box::pin(ingest::run(&call.app, &target, body, force)).await? {
        Ingested::Chunks { count, extraction } => {
            json!({"id": target.id, "chunks": count, "extraction": extraction})
        }
        Ingested::RecordedError => json!({"id": target.id, "chunks": 0, "recordedError": true}),
    };
    if is_streamed {
        reply["streamed"] = true.into();
    }
    Ok(Json(reply))
}
