//! A typed query in Solr's JSON request API.

use itertools::Itertools;
use serde_json::{Map, Value, json};

use super::schema::DATASET;
use crate::index::remote::delimiter;
use crate::index::{Query, Sort, Word};
use crate::model::column::{Column, spell};
use crate::model::filter::{Comparison, Filter};
use crate::model::layout::{CONTENT, Layout};

pub fn facet_name(column: &Column) -> String {
    // The reply has a `count` of its own beside the facets.
    format!("by_{}", column.name)
}

pub fn request(layout: &Layout, query: &Query) -> Value {
    let text = query.with_text.then_some(CONTENT);
    let fields = layout.returned_fields().map(|(name, _)| name).chain(text);
    let facets = query.facets.iter().map(|column| {
        (facet_name(column), json!({"type": "terms", "field": column.name, "limit": -1}))
    });
    let words = query.words.iter().map(any_form).join(" ");
    let mut filters = vec![json!(format!("{DATASET}:{}", layout.dataset.name()))];
    require(&query.filter, &mut filters);
    let mut request = json!({
        "query": if words.is_empty() { "*:*" } else { &words },
        "filter": filters,
        "fields": fields.collect_vec(),
        "offset": query.skip,
        "limit": query.take,
    });
    if !query.facets.is_empty() {
        request["facet"] = facets.collect::<Map<_, _>>().into();
    }
    if !query.sort.is_empty() {
        request["sort"] = query.sort.iter().map(sort).join(",").into();
    } else if !query.words.is_empty() {
        request["sort"] = "score desc,id asc".into();
    }
    request
}

/// Solr sorts a missing number as 0.
fn sort(Sort { column, descending }: &Sort) -> String {
    let (name, direction) = (&column.name, if *descending { "desc" } else { "asc" });
    format!("exists({name}) {direction},{name} {direction}")
}

fn any_form(word: &Word) -> String {
    let in_fields =
        |term: &str| word.fields.iter().map(|field| format!("{field}:{term}")).join(" ");
    let exact = in_fields(&word.text);
    let fuzzy = word.fuzzy.then(|| in_fields(&one_edit(&word.text)));
    let prefix = word.prefix.then(|| in_fields(&format!("{}*", word.text)));
    match fuzzy.into_iter().chain(prefix).join(" ") {
        inexact if inexact.is_empty() => format!("+({exact})"),
        inexact => format!("+(({exact})^=1000 ({inexact})^=0.5 {exact})"),
    }
}

/// A regular expression, because `word~1` stops at 50 neighbours and so caps the count.
fn one_edit(word: &str) -> String {
    let letters = word.chars().collect_vec();
    let part = |range: &[char]| range.iter().collect::<String>();
    let mut patterns = Vec::new();
    for (at, letter) in letters.iter().enumerate() {
        let (before, after) = (part(&letters[..at]), &letters[at + 1..]);
        patterns.push(format!("{before}.?{}", part(after)));
        patterns.push(format!("{before}.{letter}{}", part(after)));
        if let Some((next, rest)) = after.split_first() {
            patterns.push(format!("{before}{next}{letter}{}", part(rest)));
        }
    }
    format!("/{}|{word}./", patterns.join("|"))
}

/// One filter query for each part, so that Solr can cache the parts that recur.
fn require(part: &Filter, filters: &mut Vec<Value>) {
    match part {
        Filter::All(parts) => parts.iter().for_each(|part| require(part, filters)),
        _ => filters.push(filter(part)),
    }
}

fn filter(whole: &Filter) -> Value {
    let each = |parts: &[Filter]| parts.iter().map(filter).collect_vec();
    match whole {
        Filter::Any(parts) if parts.is_empty() => {
            json!({"bool": {"filter": "*:*", "must_not": "*:*"}})
        }
        Filter::All(parts) => json!({"bool": {"filter": each(parts)}}),
        Filter::Any(parts) => json!({"bool": {"should": each(parts)}}),
        // An exclusion alone matches nothing.
        Filter::Not(part) => json!({"bool": {"filter": "*:*", "must_not": filter(part)}}),
        Filter::OneOf(column, values) => {
            let values = values.iter().map(spell).collect_vec();
            let separator = delimiter(&values).to_string();
            json!({"terms": {"f": column.name, "separator": separator, "query": values.join(&separator)}})
        }
        Filter::Compare(column, comparison, value) => {
            let limit = spell(value).replace('\\', r"\\").replace('"', "\\\"");
            let range = match comparison {
                Comparison::Above => format!("{{\"{limit}\" TO *]"),
                Comparison::AtLeast => format!("[\"{limit}\" TO *]"),
                Comparison::AtMost => format!("[* TO \"{limit}\"]"),
            };
            json!({"lucene": {"query": format!("{}:{range}", column.name)}})
        }
    }
}
