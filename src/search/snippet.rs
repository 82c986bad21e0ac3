//! Text with its matches in `<mark>`, and everything else escaped.

use std::ops::Range;

use html_escape::encode_quoted_attribute_to_string as escape_into;

use crate::index::text::Finder;

const BEFORE: usize = 80;
const AFTER: usize = 220;

/// A passage around the first match, or the start of the text if there is none.
pub fn passage(finder: &mut Finder, text: &str) -> String {
    let matches = finder.find(text, AFTER / 2);
    let first = matches.first().cloned().unwrap_or_default();
    let last_end = matches.last().map_or(0, |last| last.end);
    let mut start = text.floor_char_boundary(first.start.saturating_sub(BEFORE));
    let mut end = text.floor_char_boundary(first.start + AFTER).max(last_end);
    // Whole words, where the text has spaces.
    if start > 0 {
        start += text[start..first.start].find(char::is_whitespace).unwrap_or(0);
    }
    if end < text.len() {
        end = text[last_end..end].rfind(char::is_whitespace).map_or(end, |space| last_end + space);
    }
    marked(text, start..end, &matches).split_whitespace().collect::<Vec<_>>().join(" ")
}

pub fn whole(finder: &mut Finder, text: &str) -> String {
    marked(text, 0..text.len(), &finder.find(text, usize::MAX))
}

fn marked(text: &str, shown: Range<usize>, matches: &[Range<usize>]) -> String {
    let (mut html, mut done) = (String::new(), shown.start);
    for found in matches {
        escape_into(&text[done..found.start], &mut html);
        html.push_str("<mark>");
        escape_into(&text[found.clone()], &mut html);
        html.push_str("</mark>");
        done = found.end;
    }
    escape_into(&text[done..shown.end], &mut html);
    html
}
