//! Statements on every table but the chunks.

use rusqlite::{Connection, params, params_from_iter};

use super::{as_integer, decode, encode, guarded, query, take_numbers};
use crate::model::row::{Partition, Row};
use crate::store::{Condition, Result, Table};

fn partition_key(partition: &Partition) -> String {
    match partition {
        Partition::Value(value) => format!("={value}"),
        Partition::Null => "null".into(),
        Partition::Absent => "absent".into(),
    }
}

pub fn get(db: &Connection, table: Table, id: &str, partition: &Partition) -> Result<Option<Row>> {
    let sql = "SELECT body, seq FROM rows WHERE tbl = ? AND id = ? AND part = ?";
    Ok(query(db, sql, [table.name(), id, &partition_key(partition)], decode)?.pop())
}

pub fn select(
    db: &Connection,
    table: Table,
    conditions: Vec<Condition>,
    limit: Option<usize>,
) -> Result<Vec<Row>> {
    let mut tests = vec!["tbl = ?"];
    let mut values = vec![table.name().to_owned()];
    // With no statistics the planner would walk the whole table in id order.
    let mut index = "";
    for condition in conditions {
        let (test, value) = match condition {
            Condition::Ids(ids) => {
                ("id IN (SELECT value FROM json_each(?))", Some(serde_json::to_string(&ids)?))
            }
            Condition::IdAfter(id) => ("id > ?", Some(id)),
            Condition::InPartition(partition) => {
                index = "INDEXED BY rows_by_partition";
                ("part = ?", Some(partition_key(&partition)))
            }
            Condition::EagleId(id) => {
                index = "INDEXED BY rows_by_eagle_id";
                ("eagle_id = ?", Some(id))
            }
            Condition::Extracted(true) => ("body -> '$.contentExtracted' IS 'true'", None),
            Condition::Extracted(false) => ("body -> '$.contentExtracted' IS NOT 'true'", None),
            Condition::Unfinished => {
                index = "INDEXED BY rows_unfinished";
                ("unfinished", None)
            }
            Condition::Hiding => {
                index = "INDEXED BY rows_hiding";
                ("hiding", None)
            }
        };
        tests.push(test);
        values.extend(value);
    }
    let (tests, limit) = (tests.join(" AND "), limit.map_or(-1, as_integer));
    let sql = format!("SELECT body, seq FROM rows {index} WHERE {tests} ORDER BY id LIMIT {limit}");
    query(db, &sql, params_from_iter(values), decode)
}

pub fn put(db: &Connection, table: Table, row: &Row) -> Result<String> {
    let seq = take_numbers(db, 1)?;
    let (partition, body) = (partition_key(&table.partition_of(row)), encode(row.clone())?);
    if row.etag().is_empty() {
        let sql = "INSERT INTO rows (tbl, id, part, seq, body) VALUES (?, ?, ?, ?, ?)
                   ON CONFLICT DO NOTHING";
        guarded(db, sql, params![table.name(), row.id(), partition, seq, body])?;
    } else {
        let sql = "UPDATE rows SET seq = ?, body = ?
                   WHERE tbl = ? AND id = ? AND part = ? AND seq = ?";
        guarded(db, sql, params![seq, body, table.name(), row.id(), partition, row.etag()])?;
    }
    Ok(seq.to_string())
}

pub fn delete(db: &Connection, table: Table, row: &Row) -> Result<()> {
    let sql = "DELETE FROM rows WHERE tbl = ? AND id = ? AND part = ? AND seq = ?";
    let partition = partition_key(&table.partition_of(row));
    guarded(db, sql, [table.name(), row.id(), &partition, row.etag()])
}

pub fn changes(db: &Connection, after: i64, limit: usize) -> Result<Vec<Row>> {
    let sql = "SELECT body, seq FROM rows WHERE tbl = ? AND seq > ? ORDER BY seq LIMIT ?";
    query(db, sql, params![Table::Documents.name(), after, as_integer(limit)], decode)
}
