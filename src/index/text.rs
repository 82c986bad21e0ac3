//! What a word is, for keywords, the embedded index and snippets alike.

use std::ops::Range;

use tantivy::tokenizer::{
    AsciiFoldingFilter, Language, LowerCaser, RawTokenizer, RemoveLongFilter, SimpleTokenizer,
    Stemmer, StopWordFilter, TextAnalyzer,
};

use super::Word;
use crate::model::layout::composed;

const MAX_WORDS: usize = 16;
const MAX_WORD_BYTES: usize = 255;
/// Shorter words have too many neighbours, and longer ones are hashes.
const FUZZY_LENGTHS: Range<usize> = 4..41;

pub fn analyzer() -> TextAnalyzer {
    TextAnalyzer::builder(SimpleTokenizer::default())
        .filter(RemoveLongFilter::limit(MAX_WORD_BYTES + 1))
        .filter(LowerCaser)
        .filter(AsciiFoldingFilter)
        .build()
}

/// The first 16 words, or `None` if one is too long to be in any index.
pub fn words(keywords: &str, fields: &'static [&'static str]) -> Option<Vec<Word>> {
    let keywords = composed(keywords);
    if keywords.split(|c: char| !c.is_alphanumeric()).any(|word| word.len() > MAX_WORD_BYTES) {
        return None;
    }
    let stop_words = StopWordFilter::new(Language::English)?;
    let mut stop_words = TextAnalyzer::builder(RawTokenizer::default()).filter(stop_words).build();
    let mut words = Vec::new();
    analyzer().token_stream(&keywords).process(&mut |token| {
        // Folding can bring punctuation in: ⑴ becomes (1).
        let text: String = token.text.chars().filter(|c| c.is_alphanumeric()).collect();
        let text = text.to_lowercase();
        let fuzzy = FUZZY_LENGTHS.contains(&text.chars().count())
            && stop_words.token_stream(&text).advance();
        if words.len() < MAX_WORDS && !text.is_empty() {
            words.push(Word { text, fields, fuzzy, prefix: false });
        }
    });
    Some(words)
}

/// Recognises the inflections of one word: `running` and `runs` for `run`.
pub struct Forms {
    stemmer: TextAnalyzer,
    stem: String,
}

impl Forms {
    pub fn of(word: &str) -> Self {
        let stemmer = Stemmer::new(Language::English);
        let mut stemmer = TextAnalyzer::builder(RawTokenizer::default()).filter(stemmer).build();
        let stem = stemmer.token_stream(word).next().map(|token| token.text.clone());
        Self { stemmer, stem: stem.unwrap_or_default() }
    }

    /// What every form starts with. The stemmer may have put on, or changed, a last e, i, l or y.
    pub fn common_start(&self) -> &str {
        let shorter = self.stem.strip_suffix(['e', 'i', 'l', 'y']).filter(|start| start.len() > 1);
        shorter.unwrap_or(&self.stem)
    }

    pub fn include(&mut self, word: &str) -> bool {
        word.starts_with(self.common_start())
            && self.stemmer.token_stream(word).next().is_some_and(|token| token.text == self.stem)
    }
}

/// Finds where a query's words stand in a text.
pub struct Finder {
    analyzer: TextAnalyzer,
    words: Vec<(Word, Forms)>,
}

impl Finder {
    pub fn new(words: &[Word]) -> Self {
        Self {
            analyzer: analyzer(),
            words: words.iter().map(|word| (word.clone(), Forms::of(&word.text))).collect(),
        }
    }

    /// The byte ranges of the matches that start within `reach` bytes of the first one.
    pub fn find(&mut self, text: &str, reach: usize) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        let mut tokens = self.analyzer.token_stream(text);
        while let Some(token) = tokens.next() {
            if found.first().is_some_and(|first| token.offset_from - first.start > reach) {
                break;
            }
            let matches = |(word, forms): &mut (Word, Forms)| {
                forms.include(&token.text)
                    || (word.prefix && token.text.starts_with(&word.text))
                    || (word.fuzzy && within_one_edit(&word.text, &token.text))
            };
            if self.words.iter_mut().any(matches) {
                found.push(token.offset_from..token.offset_to);
            }
        }
        found
    }
}

fn within_one_edit(a: &str, b: &str) -> bool {
    // One edit leaves a word's length nearly alone, and its start or its end. Most words stop here.
    let (a_bytes, b_bytes) = (a.as_bytes(), b.as_bytes());
    a.len().abs_diff(b.len()) <= 4
        && (a_bytes.first() == b_bytes.first() || a_bytes.last() == b_bytes.last())
        && strsim::osa_distance(a, b) <= 1
}
