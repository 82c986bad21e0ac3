//! Statements on the chunks. Lists of ids arrive as JSON arrays.

use rusqlite::{Connection, params};
use serde_json::Value;

use super::{as_integer, decode, encode, guarded, query, take_numbers};
use crate::model::layout::CONTENT;
use crate::model::row::Row;
use crate::store::{ChunkWrite, Result, Span, StoreError};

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

pub fn write(db: &Connection, document: &str, writes: Vec<ChunkWrite>) -> Result<()> {
    for (seq, write) in (take_numbers(db, writes.len())?..).zip(writes) {
        match write {
            ChunkWrite::Put(row) => put(db, document, row, seq)?,
            ChunkWrite::Patch { id, etag, fields } => {
                let sql = "SELECT head, number FROM chunks
                           WHERE document_id = ? AND id = ? AND seq = ?";
                let read = |found: &rusqlite::Row| Ok((decode(found)?, found.get::<_, i64>(1)?));
                let found = query(db, sql, [document, &id, &etag], read)?.pop();
                let (mut head, number) = found.ok_or(StoreError::Lost)?;
                head.merge(Row::clone(&fields));
                let sql = "UPDATE chunks SET head = ?, seq = ? WHERE number = ?";
                guarded(db, sql, params![encode(head)?, seq, number])?;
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
