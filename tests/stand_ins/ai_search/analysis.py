"""Turning text into terms. Only English is modelled; any other analyzer just splits and folds."""

import re
import unicodedata

WORD = re.compile(r"[^\W_]+")

_ENGLISH_ANALYZERS = ("en.microsoft", "en.lucene")
_STOP_WORDS = frozenset(
    WORD.findall(
        "a an and are as at be but by for if in into is it no not of on or such that the their "
        "then there these they this to was will with"
    )
)
_ACCENTS = re.compile("[\u0300-\u036f]")
_ASCII_SEPARATORS = {code: " " for code in range(128) if not chr(code).isalnum()}


class Analyzer:
    def __init__(self, name: str | None) -> None:
        self._english = name in _ENGLISH_ANALYZERS

    def words(self, text: str) -> list[str]:
        if text.isascii():  # Several times faster, and most of what a large test pushes.
            words = text.lower().translate(_ASCII_SEPARATORS).split()
        else:
            words = WORD.findall(_ACCENTS.sub("", unicodedata.normalize("NFD", text.lower())))
        return [word for word in words if word not in _STOP_WORDS] if self._english else words

    def stem(self, word: str) -> str:
        return _without_tense(_singular(word)) if self._english else word


def _singular(word: str) -> str:
    if len(word) > 4 and word.endswith("ies"):
        return word[:-3] + "y"
    if word.endswith(("sses", "shes", "ches", "xes")):
        return word[:-2]
    if len(word) > 3 and word.endswith("s") and not word.endswith(("ss", "us", "is")):
        return word[:-1]
    return word


def _without_tense(word: str) -> str:
    if len(word) > 4 and word.endswith("ied"):
        return word[:-3] + "y"
    for suffix in ("ing", "ed"):
        root = word.removesuffix(suffix)
        if root != word and len(root) >= 3 and re.search("[aeiouy]", root):
            doubled = len(root) > 3 and root[-1] == root[-2] and root[-1] not in "lsfz"
            return root[:-1] if doubled else root
    # Without its silent e, "migrate" meets "migrated" and "migrating".
    return word.removesuffix("e") if len(word) > 4 else word
