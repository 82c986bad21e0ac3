"""Runs a parsed query against an index's visible text."""

from collections import defaultdict

from .edm import elements
from .index import Index
from .query_syntax import Clause, Everything, Fuzzy, Group, Leaf, Occur, Phrase, Prefix, Query

Scores = dict[str, float]


class Matcher:
    """A result of `None` means that analysis left nothing to look for, so the clause is ignored."""

    def __init__(self, index: Index, default: Occur) -> None:
        self._index = index
        self._default = default
        self.sought_words: defaultdict[str, set[str]] = defaultdict(set)  # By field.

    def run(self, query: Query, fields: list[str]) -> Scores | None:
        if isinstance(query, Everything):
            return dict.fromkeys(self._index.visible, 1.0)
        if isinstance(query, Group):
            return _combine([(c.occur, self._clause(c, fields)) for c in query.clauses])
        return _combine([(Occur.SHOULD, self._leaf(query, field)) for field in fields])

    def _clause(self, clause: Clause, fields: list[str]) -> Scores | None:
        if clause.field is not None:
            fields = [self._index.schema.searchable_field(clause.field, "the search text").name]
        # Excluded words must not be highlighted, so they go to a matcher that is thrown away.
        matcher = Matcher(self._index, self._default) if clause.occur is Occur.MUST_NOT else self
        scores = matcher.run(clause.query, fields)
        if scores is None or clause.boost == 1:
            return scores
        return {key: score * clause.boost for key, score in scores.items()}

    def _leaf(self, leaf: Leaf, field: str) -> Scores | None:
        text = self._index.text[field]
        # Prefixes and fuzzy terms are lower-cased but not analysed, and prefixes all score alike.
        if isinstance(leaf, Prefix):
            return dict.fromkeys(self._seek(text.words_starting(leaf.text.lower()), field), 1.0)
        if isinstance(leaf, Fuzzy):
            return self._seek(text.words_near(leaf.text.lower(), leaf.edits), field)
        forms = [text.words_like(word) for word in text.analyzer.words(leaf.text)]
        occur = Occur.MUST if isinstance(leaf, Phrase) else self._default
        scores = _combine([(occur, self._seek(words, field)) for words in forms])
        if scores and isinstance(leaf, Phrase):
            return {key: s for key, s in scores.items() if self._has_phrase(key, field, forms)}
        return scores

    def _seek(self, words: set[str], field: str) -> Scores:
        self.sought_words[field] |= words
        return self._index.text[field].scores(words)

    def _has_phrase(self, key: str, field: str, forms: list[set[str]]) -> bool:
        analyzer = self._index.text[field].analyzer
        return any(
            all(words[start + offset] in wanted for offset, wanted in enumerate(forms))
            for words in map(analyzer.words, elements(self._index.visible[key].get(field)))
            for start in range(len(words) - len(forms) + 1)
        )


def _combine(results: list[tuple[Occur, Scores | None]]) -> Scores | None:
    kept = [(occur, scores) for occur, scores in results if scores is not None]
    if not kept:
        return None
    totals: Scores = {}
    for _, scores in kept:
        for key, score in scores.items():
            totals[key] = totals.get(key, 0.0) + score
    for occur, scores in kept:
        if occur is not Occur.SHOULD:
            required = occur is Occur.MUST
            totals = {key: total for key, total in totals.items() if (key in scores) == required}
    return totals
