//! A typed query as tantivy's own.

use std::collections::BTreeSet;
use std::ops::Bound;

use tantivy::query::{
    AllQuery, BooleanQuery, ConstScoreQuery, EmptyQuery, FuzzyTermQuery, InvertedIndexRangeQuery,
    Occur, Query, TermQuery, TermSetQuery,
};
use tantivy::schema::{Field, IndexRecordOption};
use tantivy::{Searcher, Term};

use super::entries::{Fields, encode, term_range};
use crate::index::Word;
use crate::index::text::Forms;
use crate::model::filter::{Comparison, Filter};

const INEXACT_SCORE: f32 = 0.5;
/// More than BM25 gives, so that an entry with every word exact is never outranked by one without.
const EXACT_BONUS: f32 = 1_000.0;
/// Up to here a union of term lists is cheaper than the bit set of a term set.
const FEW_TERMS: usize = 8;

type Boxed = Box<dyn Query>;

pub fn query(
    searcher: &Searcher,
    fields: &Fields,
    words: &[Word],
    limit: &Filter,
) -> anyhow::Result<Boxed> {
    let mut clauses = Vec::new();
    for word in words {
        clauses.push((Occur::Must, any_form(searcher, word)?));
    }
    if clauses.is_empty() {
        return Ok(filter(fields, limit));
    }
    require(fields, limit, &mut clauses);
    Ok(Box::new(BooleanQuery::new(clauses)))
}

fn any_form(searcher: &Searcher, word: &Word) -> anyhow::Result<Boxed> {
    let (mut exact, mut inexact) = (Vec::<Boxed>::new(), Vec::<Boxed>::new());
    for name in word.fields {
        let field = searcher.schema().get_field(name)?;
        let term = |text: &str| Term::from_field_text(field, text);
        for form in indexed_forms(searcher, field, &word.text)? {
            exact.push(Box::new(TermQuery::new(term(&form), IndexRecordOption::WithFreqs)));
        }
        if word.fuzzy {
            inexact.push(Box::new(FuzzyTermQuery::new(term(&word.text), 1, true)));
        }
        if word.prefix {
            inexact.push(Box::new(FuzzyTermQuery::new_prefix(term(&word.text), 0, true)));
        }
    }
    let exact: Boxed = Box::new(BooleanQuery::union(exact));
    if inexact.is_empty() {
        return Ok(exact);
    }
    Ok(Box::new(BooleanQuery::union(vec![
        Box::new(ConstScoreQuery::new(exact.box_clone(), EXACT_BONUS)),
        Box::new(ConstScoreQuery::new(Box::new(BooleanQuery::union(inexact)), INEXACT_SCORE)),
        exact,
    ])))
}

/// Stemming happens here and not in the index, which so holds words as they were written: a typo
/// is one edit from those, and seldom from their stems.
fn indexed_forms(
    searcher: &Searcher,
    field: Field,
    word: &str,
) -> anyhow::Result<BTreeSet<String>> {
    let mut found = BTreeSet::from([word.to_owned()]);
    // The stemmer leaves these alone, and too many words start with them.
    if word.chars().count() < 3 {
        return Ok(found);
    }
    let mut forms = Forms::of(word);
    let start = forms.common_start().to_owned();
    for segment in searcher.segment_readers() {
        let index = segment.inverted_index(field)?;
        let mut terms = index.terms().range().ge(&start).into_stream()?;
        while terms.advance() && terms.key().starts_with(start.as_bytes()) {
            let term = std::str::from_utf8(terms.key())?;
            if !found.contains(term) && forms.include(term) {
                found.insert(term.to_owned());
            }
        }
    }
    Ok(found)
}

fn require(fields: &Fields, part: &Filter, clauses: &mut Vec<(Occur, Boxed)>) {
    match part {
        Filter::All(parts) => parts.iter().for_each(|part| require(fields, part, clauses)),
        Filter::Not(part) => clauses.push((Occur::MustNot, filter(fields, part))),
        _ => clauses.push((Occur::Must, Box::new(ConstScoreQuery::new(filter(fields, part), 0.0)))),
    }
}

fn filter(fields: &Fields, whole: &Filter) -> Boxed {
    match whole {
        Filter::All(_) | Filter::Not(_) => {
            let mut clauses = Vec::new();
            require(fields, whole, &mut clauses);
            // Exclusions alone match nothing.
            if clauses.iter().all(|(occur, _)| *occur == Occur::MustNot) {
                clauses.push((Occur::Must, Box::new(AllQuery)));
            }
            Box::new(BooleanQuery::new(clauses))
        }
        Filter::Any(parts) if parts.is_empty() => Box::new(EmptyQuery),
        Filter::Any(parts) => {
            Box::new(BooleanQuery::union(parts.iter().map(|part| filter(fields, part)).collect()))
        }
        Filter::OneOf(column, values) => {
            let terms = values.iter().map(|value| fields.term(&encode(column, value)));
            if values.len() > FEW_TERMS {
                return Box::new(TermSetQuery::new(terms));
            }
            let each =
                terms.map(|term| Box::new(TermQuery::new(term, IndexRecordOption::Basic)) as Boxed);
            Box::new(BooleanQuery::union(each.collect()))
        }
        Filter::Compare(column, comparison, value) => {
            let (all, limit) = (term_range(column), fields.term(&encode(column, value)));
            let end = Bound::Excluded(fields.term(&all.end));
            let (lower, upper) = match comparison {
                Comparison::Above => (Bound::Excluded(limit), end),
                Comparison::AtLeast => (Bound::Included(limit), end),
                Comparison::AtMost => {
                    (Bound::Included(fields.term(&all.start)), Bound::Included(limit))
                }
            };
            Box::new(InvertedIndexRangeQuery::new(lower, upper))
        }
    }
}
