"""The grammar of search text: full Lucene, and the plain words of the simple syntax."""

import re
from dataclasses import dataclass
from enum import Enum, auto

from .errors import ServiceError, bad_request, not_modelled

_MAX_CHARACTERS = 100_000
_MAX_CLAUSES = 3000
_MAX_DEPTH = 100
_NUMBER = r"\d+(?:\.\d+)?"
_TOKEN = re.compile(
    rf"""(?P<phrase>"(?:\\.|[^"\\])*")
    |(?P<term>(?:\\.|[^\s+\-!(){{}}\[\]^"~:\\/])(?:\\.|[^\s!(){{}}\[\]^"~:\\/])*)
    |(?P<fuzzy>~(?:\\.|[^\s!(){{}}\[\]^"~:\\/])*)
    |(?P<boost>\^{_NUMBER})
    |(?P<symbol>\S)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPED = re.compile(r"\\(.)", re.DOTALL)
_AND, _OR, _NOT = ("AND", "&&"), ("OR", "||"), ("NOT", "!", "-")


class Occur(Enum):
    MUST = auto()
    SHOULD = auto()
    MUST_NOT = auto()


@dataclass(frozen=True)
class Everything:
    pass


@dataclass(frozen=True)
class Term:
    text: str


@dataclass(frozen=True)
class Phrase:
    text: str


@dataclass(frozen=True)
class Prefix:
    text: str


@dataclass(frozen=True)
class Fuzzy:
    text: str
    edits: int


@dataclass
class Clause:
    occur: Occur
    query: "Query"
    field: str | None = None
    boost: float = 1.0


@dataclass(frozen=True)
class Group:
    clauses: list[Clause]


Leaf = Term | Phrase | Prefix | Fuzzy
Query = Everything | Leaf | Group


def parse_query(text: str, *, full: bool, default: Occur) -> Query:
    if len(text) > _MAX_CHARACTERS:
        raise bad_request(f"The search text is longer than {_MAX_CHARACTERS} characters.")
    if text.strip() in ("", "*"):
        return Everything()
    if full:
        return _Parser(text, default).parse()
    if re.search(r'[+|"()*\\]|(^|\s)-', text):
        raise not_modelled("the operators of the simple query syntax")
    return Group([Clause(default, Term(word)) for word in text.split()])


class _Parser:
    """Lucene's operators have no precedence: each only marks the clauses on either side of it."""

    def __init__(self, text: str, default: Occur) -> None:
        self._length = len(text)
        self._remaining = list(_TOKEN.finditer(text))[::-1]
        self._default = default
        self._leaves = 0

    def parse(self) -> Query:
        group = self._group(depth=0)
        if self._remaining:
            raise self._syntax_error()
        if all(clause.occur is Occur.MUST_NOT for clause in group.clauses):
            raise bad_request("A query cannot consist of negations alone.")
        if self._leaves > _MAX_CLAUSES:
            raise bad_request(f"The search text has more than {_MAX_CLAUSES} clauses.")
        return group

    def _group(self, depth: int) -> Group:
        if depth > _MAX_DEPTH:
            raise bad_request("The search text is nested too deeply.")
        clauses = [self._clause(self._default, depth)]
        while self._remaining and self._remaining[-1][0] != ")":
            occur = self._default
            if joiner := self._accept(*_AND, *_OR):
                occur = Occur.MUST if joiner in _AND else Occur.SHOULD
                reaches_back = joiner in _AND or self._default is Occur.MUST
                if reaches_back and clauses[-1].occur is not Occur.MUST_NOT:
                    clauses[-1].occur = occur
            clauses.append(self._clause(occur, depth))
        return Group(clauses)

    def _clause(self, occur: Occur, depth: int) -> Clause:
        if self._accept(*_NOT):
            occur = Occur.MUST_NOT
        elif self._accept("+"):
            occur = Occur.MUST
        field = None
        if len(self._remaining) > 1 and self._remaining[-2][0] == ":":
            field = self._take("term")
            if field is None or not self._accept(":"):
                raise self._syntax_error()
        query: Query
        if self._accept("("):
            query = self._group(depth + 1)
            if not self._accept(")"):
                raise self._syntax_error()
        else:
            query = self._leaf()
        boost = self._take("boost")
        return Clause(occur, query, field, float(boost[1:]) if boost else 1.0)

    def _leaf(self) -> Query:
        self._leaves += 1
        if phrase := self._take("phrase"):
            if self._take("fuzzy"):
                raise not_modelled("proximity search")
            return Phrase(_unescape(phrase[1:-1]))
        term = self._take("term")
        if term is None or term in (*_AND, *_OR, *_NOT):
            raise self._syntax_error()
        if term == "*":
            return Everything()
        operators = _ESCAPED.sub("_", term)
        if operators[0] in "*?":
            raise bad_request("A search term cannot start with '*' or '?'.")
        if re.search(r"\?|\*.", operators):
            raise not_modelled("wildcards other than a trailing '*'")
        if operators.endswith("*"):
            return Prefix(_unescape(term[:-1]))
        if fuzzy := self._take("fuzzy"):
            if fuzzy not in ("~", "~0", "~1", "~2"):
                raise bad_request("The edit distance of a fuzzy term must be 0, 1 or 2.")
            return Fuzzy(_unescape(term), int(fuzzy[1:] or 2))
        return Term(_unescape(term))

    def _take(self, kind: str) -> str | None:
        if self._remaining and self._remaining[-1].lastgroup == kind:
            return self._remaining.pop()[0]
        return None

    def _accept(self, *texts: str) -> str | None:
        if self._remaining and self._remaining[-1][0] in texts:
            return self._remaining.pop()[0]
        return None

    def _syntax_error(self) -> ServiceError:
        column = self._remaining[-1].start() if self._remaining else self._length
        return bad_request(f"Failed to parse query string at line 1, column {column}.")


def _unescape(text: str) -> str:
    return _ESCAPED.sub(r"\1", text)
