//! The query string of a search, checked and typed.

use std::collections::BTreeMap;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use serde_json::Value;

use crate::error::{Error, Result};
use crate::index::{MAX_SKIP, Sort, Word, text};
use crate::model::column::{Column, DOCUMENT_ID, DOCUMENT_SOURCE, Kind, NAME_SORT};
use crate::model::declaration::{Declaration, Field};
use crate::model::document_fields::{Audience, rule};
use crate::model::filter::{Comparison, Filter};
use crate::model::layout::{Dataset, Layout, NAME};
use crate::model::time::Instant;

const DEFAULT_PAGE_SIZE: usize = 10;
pub const MAX_PAGE_SIZE: usize = 500;
const MAX_WINDOW: usize = 250;
pub const MAX_FILTER_VALUES: usize = 1_000;
const MAX_FILTER_KEYS: usize = 64;
const MAX_NAME_CONTAINS: usize = 200;
const END_OF_DAY: Duration = Duration::from_millis(86_399_999);
/// Existing clients send these, and the Functions host passes its `code` on.
const IGNORED: [&str; 11] = [
    "fuzzy",
    "categorized",
    "projectLegislation",
    "populate",
    "fields",
    "_schemaName",
    "top",
    "period",
    "companyType",
    "_id",
    "code",
];

pub struct Request {
    pub layout: Layout,
    pub words: Vec<Word>,
    /// No entry can match, so the index need not be asked.
    pub is_void: bool,
    pub skip: usize,
    pub take: usize,
    pub projects: Vec<String>,
    pub conditions: Vec<Condition>,
    pub sort: Vec<Sort>,
    pub facets: Vec<Field>,
    pub dropped: Dropped,
}

/// One filter key.
pub struct Condition {
    pub filter: Filter,
    pub source: Source,
}

/// Where a condition's values are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Source {
    /// On every entry.
    Entry,
    /// On the entries stamped under this version or a later one.
    CopySince(u32),
    /// Only on the document.
    Parent,
}

#[derive(Default, Serialize)]
pub struct Dropped {
    pub filter: Vec<String>,
    pub sort: Vec<String>,
}

struct Parameters(BTreeMap<String, Vec<String>>);

impl Parameters {
    fn all(&mut self, name: &str) -> Option<Vec<String>> {
        self.0.remove(name)
    }

    fn text(&mut self, name: &str) -> Option<String> {
        self.all(name).map(|values| values.join(" ")).filter(|text| !text.trim().is_empty())
    }

    fn list(&mut self, name: &str) -> Vec<String> {
        split(&self.all(name).unwrap_or_default(), ',')
    }

    fn number(&mut self, name: &str) -> Result<Option<i64>> {
        let parsed = self.text(name).map(|text| text.trim().parse()).transpose();
        parsed.map_err(|_| Error::Invalid(format!("{name} must be a whole number")))
    }
}

fn split(values: &[String], separator: char) -> Vec<String> {
    let parts = values.iter().flat_map(|value| value.split(separator)).map(str::trim);
    parts.filter(|part| !part.is_empty()).unique().map(Into::into).collect()
}

impl Request {
    pub fn parse(query: &str, audience: Audience, declaration: &Declaration) -> Result<Self> {
        let pairs = url::form_urlencoded::parse(query.as_bytes()).into_owned();
        let mut given = Parameters(pairs.into_group_map().into_iter().collect());
        let dataset = match given.text("dataset").as_deref() {
            Some("DocumentChunk") => Dataset::Chunks,
            Some("Document") => Dataset::Documents,
            _ => return Err(Error::Invalid("dataset must be Document or DocumentChunk".into())),
        };
        let (skip, take) = page(&mut given, dataset)?;
        let mut request = Self {
            layout: Layout::new(dataset, declaration),
            words: Vec::new(),
            is_void: false,
            skip,
            take,
            projects: [given.list("project"), given.list("and[project]")].concat(),
            conditions: Vec::new(),
            sort: Vec::new(),
            facets: Vec::new(),
            dropped: Dropped::default(),
        };
        let columns = Columns {
            audience,
            declaration,
            of_documents: Layout::new(Dataset::Documents, declaration),
        };
        request.read_keywords(&mut given);
        request.read_sort(&given.list("sortBy"), &columns);
        for key in given.list("facets") {
            let field = columns.declared(&key).filter(|field| field.facet);
            let unknown = || Error::Invalid(format!("{key:?} is not a key that can be faceted"));
            request.facets.push(field.ok_or_else(unknown)?.clone());
        }
        request.read_document_keys(&mut given)?;
        request.read_filters(given, &columns)?;
        Ok(request)
    }

    fn is_of_documents(&self) -> bool {
        self.layout.dataset == Dataset::Documents
    }

    fn read_keywords(&mut self, given: &mut Parameters) {
        let (keywords, short_form) = (given.text("keywords"), given.text("q"));
        let allows_prefix =
            given.text("prefix").as_deref() != Some("false") && self.is_of_documents();
        let Some(keywords) = keywords.or(short_form) else {
            self.is_void = !self.is_of_documents();
            return;
        };
        self.words = text::words(&keywords, self.layout.dataset.text_fields()).unwrap_or_default();
        match self.words.last_mut() {
            Some(last) => last.prefix = allows_prefix && last.text.chars().count() >= 2,
            None => self.is_void = true,
        }
    }

    fn read_sort(&mut self, keys: &[String], columns: &Columns) {
        for key in keys {
            let name = key.trim_start_matches(['+', '-']);
            if name == "score" {
                continue;
            }
            let column =
                if name == NAME { Some(NAME_SORT) } else { columns.find(name, &self.layout) };
            match column.filter(|column| self.is_of_documents() && column.kind != Kind::StringList)
            {
                Some(column) => self.sort.push(Sort { column, descending: key.starts_with('-') }),
                None => self.dropped.sort.push(name.into()),
            }
        }
        let ascending = |column| Sort { column, descending: false };
        if self.is_of_documents() && self.sort.is_empty() && self.words.is_empty() {
            self.sort.push(ascending(NAME_SORT));
        }
        if !self.sort.is_empty() {
            self.sort.push(ascending(DOCUMENT_ID));
            self.sort = self.sort.drain(..).unique_by(|sort| sort.column.name.clone()).collect();
        }
    }

    fn read_document_keys(&mut self, given: &mut Parameters) -> Result<()> {
        let (ids, name) = (given.all("docIds"), given.text("and[nameContains]"));
        if !self.is_of_documents() && (ids.is_some() || name.is_some()) {
            return Err(Error::Invalid("docIds and nameContains are for dataset=Document".into()));
        }
        if let Some(ids) = ids {
            let ids = limited(split(&ids, '|'))?;
            self.conditions.push(Condition {
                filter: Filter::one_of(DOCUMENT_ID, ids),
                source: Source::Entry,
            });
        }
        if let Some(name) = name {
            if name.chars().count() > MAX_NAME_CONTAINS {
                return Err(Error::Invalid(format!(
                    "nameContains is over {MAX_NAME_CONTAINS} characters"
                )));
            }
            let words = text::words(&name, &[NAME]).unwrap_or_default();
            self.is_void |= words.is_empty();
            self.words.extend(words.into_iter().map(|word| Word {
                fuzzy: false,
                prefix: true,
                ..word
            }));
        }
        Ok(())
    }

    fn read_filters(&mut self, given: Parameters, columns: &Columns) -> Result<()> {
        if given.0.len() > MAX_FILTER_KEYS {
            return Err(Error::Invalid(format!(
                "a search takes {MAX_FILTER_KEYS} filter keys at most"
            )));
        }
        self.projects = limited(std::mem::take(&mut self.projects))?;
        let mut shows_updates = !self.is_of_documents();
        for (name, values) in
            given.0.into_iter().filter(|(name, _)| !IGNORED.contains(&name.as_str()))
        {
            let key = name.strip_prefix("and[").and_then(|rest| rest.strip_suffix(']'));
            let key =
                key.ok_or_else(|| Error::Invalid(format!("{name:?} is not a search parameter")))?;
            let values = limited(split(&values, ','))?;
            if values.is_empty() {
                continue;
            }
            shows_updates |= key == DOCUMENT_SOURCE.name;
            match columns.condition(key, &values, &self.layout)? {
                Some(condition) => self.conditions.push(condition),
                None => self.dropped.filter.push(key.into()),
            }
        }
        if !shows_updates {
            let filter = !Filter::one_of(DOCUMENT_SOURCE, ["UPDATE"]);
            self.conditions.push(Condition { filter, source: Source::Entry });
        }
        Ok(())
    }
}

fn limited(values: Vec<String>) -> Result<Vec<String>> {
    let too_many = || Error::Invalid(format!("a filter takes {MAX_FILTER_VALUES} values at most"));
    Some(values).filter(|values| values.len() <= MAX_FILTER_VALUES).ok_or_else(too_many)
}

/// A page of chunks is a window of hits, which are then grouped by document.
fn page(given: &mut Parameters, dataset: Dataset) -> Result<(usize, usize)> {
    let size =
        given.number("pageSize")?.map_or(Some(DEFAULT_PAGE_SIZE), |size| size.try_into().ok());
    let size = size.filter(|size| *size <= MAX_PAGE_SIZE);
    let size =
        size.ok_or_else(|| Error::Invalid(format!("pageSize must be 0 to {MAX_PAGE_SIZE}")))?;
    let take = if dataset == Dataset::Chunks { (size * 10).min(MAX_WINDOW) } else { size };
    let number =
        given.number("pageNum")?.and_then(|number| usize::try_from(number).ok()).unwrap_or(0);
    let skip = number.checked_mul(take).filter(|skip| *skip <= MAX_SKIP);
    let too_deep =
        || Error::Invalid(format!("pageNum reaches past hit {MAX_SKIP}: narrow the search"));
    Ok((skip.ok_or_else(too_deep)?, take))
}

/// Finds the column behind a key, among those that the caller may see.
struct Columns<'a> {
    audience: Audience,
    declaration: &'a Declaration,
    of_documents: Layout,
}

impl Columns<'_> {
    fn declared(&self, key: &str) -> Option<&Field> {
        let mut fields = self.declaration.fields.iter();
        fields.find(|field| {
            (field.key == key || field.name == key) && field.visible_to <= self.audience
        })
    }

    fn find(&self, key: &str, layout: &Layout) -> Option<Column> {
        let name = match (key, layout.dataset) {
            ("_id" | "id", _) | ("document", Dataset::Chunks) => &DOCUMENT_ID.name,
            _ => self.declared(key).map_or(key, |field| &field.name),
        };
        let is_hidden =
            rule(name, self.declaration).is_some_and(|rule| rule.audience > self.audience);
        layout.column(name).filter(|_| !is_hidden).cloned()
    }

    /// `None` for a key that cannot be used.
    fn condition(
        &self,
        key: &str,
        values: &[String],
        layout: &Layout,
    ) -> Result<Option<Condition>> {
        let find =
            |key: &str| self.find(key, layout).or_else(|| self.find(key, &self.of_documents));
        let date = |suffix| {
            key.strip_suffix(suffix).and_then(find).filter(|column| column.kind == Kind::Date)
        };
        let (column, comparison) = match (find(key), date("Start"), date("End")) {
            (Some(column), ..) => (column, None),
            (_, Some(column), _) => (column, Some(Comparison::AtLeast)),
            (.., Some(column)) => (column, Some(Comparison::AtMost)),
            _ => return Ok(None),
        };
        let parse = |text: &String| match column.kind.parse(text) {
            Value::Null => {
                Err(Error::Invalid(format!("and[{key}] must be {}", column.kind.description())))
            }
            value => Ok(value),
        };
        let values = values.iter().map(parse).collect::<Result<Vec<_>>>()?;
        let source = match self.declaration.field(&column.name) {
            Some(field) if field.since > 0 => Source::CopySince(field.since),
            _ if layout.column(&column.name).is_some() => Source::Entry,
            _ => Source::Parent,
        };
        let filter = match comparison {
            None => Filter::one_of(column, values),
            Some(side) => Filter::any(
                values.iter().map(|day| Filter::Compare(column.clone(), side, day_edge(day, side))),
            ),
        };
        Ok(Some(Condition { filter, source }))
    }
}

/// The first or the last instant of the UTC day that `date` is in.
fn day_edge(date: &Value, side: Comparison) -> Value {
    let Instant(millis) = date.as_str().and_then(Instant::parse).unwrap_or_default();
    let start = Instant(millis - millis.rem_euclid(86_400_000));
    (if side == Comparison::AtMost { start + END_OF_DAY } else { start }).iso().into()
}
