//! Runs a search so that it is right even while some entries lack a field that it filters or
//! facets on: those are judged by their parent rows.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::Answer;
use super::request::{Request, Source};
use crate::app::App;
use crate::documents::find;
use crate::error::Result;
use crate::index::{Facet, Query};
use crate::model::column::{DOCUMENT_ID, VERSION, each, spell};
use crate::model::declaration::{Declaration, Field};
use crate::model::filter::{Comparison, Filter};
use crate::model::layout::{Dataset, Layout};
use crate::model::row::Row;
use crate::sync::state::State;

/// Of 1,000 entries each.
const ROUNDS: usize = 30;
const MAX_FACET_QUERIES: usize = 200;
const QUERIES_AT_ONCE: usize = 8;
const INCOMPLETE: &str = "chunk-parent-fields-unstamped";

pub struct Search<'a> {
    pub app: &'a App,
    pub declaration: &'a Declaration,
    pub synced: &'a State,
    pub request: &'a Request,
}

impl Search<'_> {
    fn conditions(&self, keep: impl Fn(Source) -> bool) -> Filter {
        let kept = self.request.conditions.iter().filter(|condition| keep(condition.source));
        Filter::all(kept.map(|condition| condition.filter.clone()))
    }

    fn query(&self, filter: Filter, take: usize) -> Query {
        Query::new(filter, take).with_words(&self.request.words)
    }

    /// `reach` is what the caller may see, on either dataset.
    pub async fn run(&self, reach: Filter) -> Result<Answer> {
        let (index, request) = (&self.app.index, self.request);
        let base = reach.clone().and(self.conditions(|source| source == Source::Entry));
        let on_copies = self.conditions(|source| matches!(source, Source::CopySince(_)));
        let page = |filter| Query {
            sort: request.sort.clone(),
            skip: request.skip,
            with_text: true,
            ..self.query(filter, request.take)
        };
        let facets = request.facets.iter().map(Field::column).collect_vec();
        let lacking = self.lacking().await?;
        if lacking == Filter::NOTHING {
            let query = Query { facets, ..page(base.and(on_copies)) };
            return Ok(Answer {
                found: index.search(&request.layout, &query).await?,
                ..Answer::default()
            });
        }

        let (parents, mut is_complete) =
            self.matching_parents(reach, base.clone().and(lacking.clone())).await?;
        let by_copies = Filter::all([base.clone(), !lacking.clone(), on_copies]);
        let by_parents = |ids: Vec<&str>| {
            Filter::all([base.clone(), lacking.clone(), Filter::one_of(DOCUMENT_ID, ids)])
        };
        let either =
            Filter::any([by_copies.clone(), by_parents(parents.iter().map(Row::owner).collect())]);
        let mut found = index.search(&request.layout, &page(either)).await?;
        found.facets = vec![Facet::new(); facets.len()];
        if !facets.is_empty() && by_copies != Filter::NOTHING {
            let query = Query { facets: facets.clone(), ..self.query(by_copies, 0) };
            found.facets = index.search(&request.layout, &query).await?.facets;
        }
        for (column, facet) in facets.iter().zip(&mut found.facets) {
            let mut holders = BTreeMap::<_, Vec<_>>::new();
            for parent in &parents {
                for value in each(parent.get(&column.name)) {
                    holders.entry(spell(value)).or_default().push(parent.owner());
                }
            }
            is_complete &= holders.len() <= MAX_FACET_QUERIES;
            let queries = holders
                .into_iter()
                .take(MAX_FACET_QUERIES)
                .map(|(value, ids)| (value, self.query(by_parents(ids), 0)));
            let counts = stream::iter(queries.collect_vec())
                .map(|(value, query)| async move {
                    index.search(&request.layout, &query).await.map(|found| (value, found.count))
                })
                .buffered(QUERIES_AT_ONCE);
            for (value, count) in
                counts.try_collect::<Vec<_>>().await?.into_iter().filter(|(_, count)| *count > 0)
            {
                *facet.entry(value).or_default() += count;
            }
        }
        Ok(Answer {
            found,
            degraded: if is_complete { vec![] } else { vec![INCOMPLETE] },
            ..Answer::default()
        })
    }

    /// The version from which entries carry every field that the search uses.
    fn needed_version(&self) -> u32 {
        let filtered =
            self.request.conditions.iter().filter_map(|condition| match condition.source {
                Source::CopySince(version) => Some(version),
                _ => None,
            });
        filtered.chain(self.request.facets.iter().map(|field| field.since)).max().unwrap_or(0)
    }

    /// Document entries have no version. They have always had the built-in fields, and have a
    /// later one once the index has been compared under it.
    fn document_entries_suffice(&self) -> bool {
        self.needed_version() <= self.synced.compared_version.max(1)
    }

    /// The probe: which entries cannot answer for themselves.
    async fn lacking(&self) -> Result<Filter> {
        let all_if = |is_so| if is_so { Filter::EVERYTHING } else { Filter::NOTHING };
        if self.request.layout.dataset == Dataset::Documents {
            return Ok(all_if(!self.document_entries_suffice()));
        }
        let needs_parents =
            self.request.conditions.iter().any(|condition| condition.source == Source::Parent);
        if needs_parents || self.needed_version() == 0 {
            return Ok(all_if(needs_parents));
        }
        // As a negation, since a null version is neither below nor above any.
        let unstamped =
            !Filter::Compare(VERSION, Comparison::AtLeast, self.needed_version().into());
        let count = self.app.index.count(&self.request.layout, unstamped.clone()).await?;
        Ok(if count == 0 { Filter::NOTHING } else { unstamped })
    }

    /// The parent rows, as entries, that meet the conditions and may own a match in `candidates`.
    async fn matching_parents(
        &self,
        reach: Filter,
        candidates: Filter,
    ) -> Result<(Vec<Row>, bool)> {
        let (index, request) = (&self.app.index, self.request);
        let of_documents = Layout::new(Dataset::Documents, self.declaration);
        let wanted = self.conditions(|source| source != Source::Entry);
        let matches =
            index.search(&request.layout, &self.query(candidates.clone(), 0)).await?.count;
        // With too many matches to list, the documents that meet the conditions may be fewer.
        let owners = if matches > (ROUNDS * crate::index::MAX_HITS) as u64
            && self.document_entries_suffice()
        {
            index.owners(&of_documents, &[], &reach.and(wanted.clone()), ROUNDS).await?
        } else {
            index.owners(&request.layout, &request.words, &candidates, ROUNDS).await?
        };
        let parents = find::many(self.app, owners.counts.into_keys()).await?;
        let entries = parents.values().map(|parent| of_documents.document_entry(parent));
        Ok((entries.filter(|entry| wanted.matches(entry)).collect(), owners.complete))
    }
}
