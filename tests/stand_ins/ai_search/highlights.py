"""Hit highlighting: whole sentences with tags around the matches, and no HTML escaping."""

import re

from .analysis import WORD
from .edm import Document, elements
from .errors import bad_request
from .index import Index

_DEFAULT_FRAGMENTS = 5
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|\n\s*")


class Highlighter:
    def __init__(
        self, index: Index, fields: str, pre_tag: str | None, post_tag: str | None
    ) -> None:
        if (pre_tag is None) != (post_tag is None):
            raise bad_request("highlightPreTag and highlightPostTag must be given together.")
        self._index = index
        self._pre_tag = "<em>" if pre_tag is None else pre_tag
        self._post_tag = "</em>" if post_tag is None else post_tag
        self._limits: dict[str, int] = {}
        for entry in fields.split(",") if fields else ():
            limited = re.fullmatch(r"(\w+)-([1-9][0-9]{0,8})", entry.strip())
            name = limited[1] if limited else entry.strip()
            index.schema.searchable_field(name, "the highlight list")
            self._limits[name] = int(limited[2]) if limited else _DEFAULT_FRAGMENTS

    def fragments(self, document: Document, sought: dict[str, set[str]]) -> dict[str, list[str]]:
        """For each field, the sentences with the most matches, in reading order."""
        by_field = {}
        for name, limit in self._limits.items():
            marked = [
                self._mark(sentence, name, sought[name])
                for text in elements(document.get(name))
                if name in sought
                for sentence in _SENTENCE_BREAK.split(text)
            ]
            ranked = sorted((-hits, position) for position, (hits, _) in enumerate(marked) if hits)
            if best := sorted(position for _, position in ranked[:limit]):
                by_field[name] = [marked[position][1] for position in best]
        return by_field

    def _mark(self, sentence: str, field: str, sought: set[str]) -> tuple[int, str]:
        analyze = self._index.text[field].analyzer.words
        hits = sum(word in sought for word in analyze(sentence))

        def tag(word: re.Match[str]) -> str:
            if sought.isdisjoint(analyze(word[0])):
                return word[0]
            return self._pre_tag + word[0] + self._post_tag

        return hits, WORD.sub(tag, sentence) if hits else sentence
