//! Statements on the chunks. Lists of ids arrive as JSON arrays.

use std::sync::Arc;

use rusqlite::{Connection, params, params_from_iter};
use serde_json::Value;

use super::{as_integer, decode, encode, guarded, query, take_numbers};
use crate::model::layout::CONTENT;
use crate::model::row::Row;
use crate::store::{ChunkWrite, Result, Span};

fn decode_whole(found: &rusqlite::Row) -> Result<Row> {
    Ok(decode(found)?.with(CONTENT, found.get::<_, Option<String>>(2)?))
}

pub fn heads(db: &Connection, documents: &str, columns: &[String]) -> Result<Vec<Row>> {
    let sql = "SELECT head, seq FROM chunks WHERE document_id IN (SELECT value FROM json_each(?))";
    query(db, sql, [documents], |found| {
        let mut head = decode(found)?;
        head.0.retain(|name, _| columns.contains(name));
        Ok(head)
    })
}

pub fn whole(db: &Connection, document: &str, ids: &str) -> Result<Vec<Row>> {
    let sql = "SELECT head, seq, content FROM chunks JOIN texts USING (number)
               WHERE document_id = ? AND id IN (SELECT value FROM json_each(?))";
    query(db, sql, [document, ids], decode_whole)
}

pub fn changes(db: &Connection, after: i64, limit: usize) -> Result<Vec<Row>> {
    let sql = "SELECT head, seq, content FROM chunks JOIN texts USING (number)
               WHERE seq > ? ORDER BY seq LIMIT ?";
    query(db, sql, [after, as_integer(limit)], decode_whole)
}

pub fn stray_owners(db: &Connection, span: &Span, known: &str) -> Result<Vec<String>> {
    // A blob sorts after every text.
    let sql = "SELECT DISTINCT document_id FROM chunks
               WHERE document_id > ? AND document_id <= coalesce(?, x'00')
               AND document_id NOT IN (SELECT value FROM json_each(?)) LIMIT 1000";
    query(db, sql, params![span.after, span.through, known], |found| Ok(found.get(0)?))
}

/// Set in place, since reading a head into a map and writing it back takes several times as long.
struct Patch {
    fields: Arc<Row>,
    sql: String,
    arguments: Vec<String>,
}

impl Patch {
    fn new(fields: Arc<Row>) -> Self {
        let sets = ", ?, json(?)".repeat(fields.0.len());
        let pair = |(name, value): (&String, &Value)| [format!("$.\"{name}\""), value.to_string()];
        Self {
            sql: format!(
                "UPDATE chunks SET head = json_set(head{sets}), seq = ?
                 WHERE document_id = ? AND id = ? AND seq = ?"
            ),
            arguments: fields.0.iter().flat_map(pair).collect(),
            fields,
        }
    }
}

pub fn write(db: &Connection, document: &str, writes: Vec<ChunkWrite>) -> Result<()> {
    let mut last_patch = None::<Patch>;
    for (seq, write) in (take_numbers(db, writes.len())?..).zip(writes) {
        match write {
            ChunkWrite::Put(row) => put(db, document, row, seq)?,
            ChunkWrite::Patch { id, etag, fields } => {
                // A walk's patches all share their fields.
                let shared = last_patch.take().filter(|patch| Arc::ptr_eq(&patch.fields, &fields));
                let patch = last_patch.insert(shared.unwrap_or_else(|| Patch::new(fields)));
                let guard = [seq.to_string(), document.into(), id, etag];
                guarded(db, &patch.sql, params_from_iter(patch.arguments.iter().chain(&guard)))?;
            }
            ChunkWrite::Delete { id, etag } => {
                let sql = "DELETE FROM chunks WHERE document_id = ? AND id = ? AND seq = ?";
                guarded(db, sql, [document, &id, &etag])?;
            }
        }
    }
    Ok(())
}

fn put(db: &Connection, document: &str, mut row: Row, seq: i64) -> Result<()> {
    let content = row.remove(CONTENT);
    let id = row.id().to_owned();
    let sql = "INSERT INTO chunks (document_id, id, seq, head) VALUES (?, ?, ?, ?)
               ON CONFLICT DO UPDATE SET seq = excluded.seq, head = excluded.head
               RETURNING number";
    let values = params![document, id, seq, encode(row)?];
    let number: i64 = db.prepare_cached(sql)?.query_row(values, |found| found.get(0))?;
    let sql = "INSERT OR REPLACE INTO texts (number, content) VALUES (?, ?)";
    guarded(db, sql, params![number, content.as_ref().and_then(Value::as_str)])
}
