//! A typed filter. Engines translate it and rows are checked against it, so both agree.

use std::cmp::Ordering;

use serde_json::Value;

use super::column::{Column, each};
use super::row::Row;

/// Built through the functions below, which fold constants: only the whole can be empty.
#[derive(Clone, Debug, PartialEq)]
pub enum Filter {
    All(Vec<Filter>),
    Any(Vec<Filter>),
    Not(Box<Filter>),
    /// The column holds one of the values. Null matches nothing.
    OneOf(Column, Vec<Value>),
    /// Null is neither above nor below anything.
    Compare(Column, Comparison, Value),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    Above,
    AtLeast,
    AtMost,
}

impl Filter {
    pub const EVERYTHING: Self = Self::All(Vec::new());
    pub const NOTHING: Self = Self::Any(Vec::new());

    pub fn all(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::fold(parts, &Self::EVERYTHING, Self::NOTHING, Self::All)
    }

    pub fn any(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::fold(parts, &Self::NOTHING, Self::EVERYTHING, Self::Any)
    }

    fn fold(
        parts: impl IntoIterator<Item = Self>,
        neutral: &Self,
        decisive: Self,
        join: fn(Vec<Self>) -> Self,
    ) -> Self {
        let mut parts: Vec<_> = parts.into_iter().filter(|part| part != neutral).collect();
        if parts.contains(&decisive) {
            decisive
        } else if parts.len() == 1 {
            parts.remove(0)
        } else {
            join(parts)
        }
    }

    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self::all([self, other])
    }

    pub fn one_of(column: Column, values: impl IntoIterator<Item = impl Into<Value>>) -> Self {
        let values = values.into_iter().map(Into::into);
        let values: Vec<Value> = values.filter(|v: &Value| !v.is_null() && *v != "").collect();
        if values.is_empty() { Self::NOTHING } else { Self::OneOf(column, values) }
    }

    /// `row` must hold normalised values, as an index entry does.
    pub fn matches(&self, row: &Row) -> bool {
        match self {
            Self::All(parts) => parts.iter().all(|part| part.matches(row)),
            Self::Any(parts) => parts.iter().any(|part| part.matches(row)),
            Self::Not(part) => !part.matches(row),
            Self::OneOf(column, values) => {
                each(row.get(&column.name)).iter().any(|held| values.contains(held))
            }
            Self::Compare(column, comparison, limit) => order(row.get(&column.name), limit)
                .is_some_and(|order| match comparison {
                    Comparison::Above => order.is_gt(),
                    Comparison::AtLeast => order.is_ge(),
                    Comparison::AtMost => order.is_le(),
                }),
        }
    }
}

impl std::ops::Not for Filter {
    type Output = Self;

    fn not(self) -> Self {
        match self {
            Self::Not(part) => *part,
            whole if whole == Self::EVERYTHING => Self::NOTHING,
            whole if whole == Self::NOTHING => Self::EVERYTHING,
            part => Self::Not(Box::new(part)),
        }
    }
}

fn order(left: &Value, right: &Value) -> Option<Ordering> {
    match (left, right) {
        (Value::String(left), Value::String(right)) => Some(left.cmp(right)),
        _ => left.as_f64()?.partial_cmp(&right.as_f64()?),
    }
}
