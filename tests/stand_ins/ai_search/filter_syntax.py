"""The grammar of OData filters. What they mean is in `filters`."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from . import edm
from .errors import ServiceError, invalid_expression, not_modelled

_MAX_CLAUSES = 1000
_MAX_DEPTH = 100
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
_CONSTANTS = {"true": True, "false": False, "null": None}
_TOKEN = re.compile(
    rf"""(?P<string>'[^']*+(?:''[^']*+)*+')
    |(?P<date>{edm.DATE_PATTERN})(?!\w)
    |(?P<number>-?\d{{1,19}}(?:\.\d+)?(?:[eE][+-]?\d+)?)(?!\w)
    |(?P<name>[A-Za-z_][\w.]*)
    |(?P<symbol>[(),:/])
    |(?P<stray>\S)""",
    re.VERBOSE | re.ASCII,
)


@dataclass(frozen=True)
class Literal:
    value: str | bool | int | float | datetime | None


@dataclass(frozen=True)
class Name:
    name: str


@dataclass(frozen=True)
class Comparison:
    operator: str
    left: "Node"
    right: "Node"


@dataclass(frozen=True)
class SearchIn:
    name: str
    values: frozenset[str]


@dataclass(frozen=True)
class Lambda:
    collection: str
    quantifier: str
    variable: str | None = None
    body: "Node | None" = None


@dataclass(frozen=True)
class Not:
    operand: "Node"


@dataclass(frozen=True)
class Junction:
    operator: str
    operands: list["Node"]


Node = Literal | Name | Comparison | SearchIn | Lambda | Not | Junction


def parse_filter(text: str) -> Node:
    node = _Parser(text).parse()
    if _clauses(node) > _MAX_CLAUSES:
        raise invalid_expression(f"The filter has more than {_MAX_CLAUSES} clauses.")
    return node


def _clauses(node: Node | None) -> int:
    match node:
        case Junction(_, operands):
            return sum(map(_clauses, operands))
        case Not(inner) | Lambda(body=inner):
            return _clauses(inner)
    return 1


class _Parser:
    """From loosest to tightest: `or`, `and`, comparisons, `not`."""

    def __init__(self, text: str) -> None:
        self._length = len(text)
        self._remaining = list(_TOKEN.finditer(text))[::-1]
        self._depth = 0

    def parse(self) -> Node:
        node = self._disjunction()
        if self._remaining:
            raise self._syntax_error()
        return node

    def _disjunction(self) -> Node:
        return self._junction("or", lambda: self._junction("and", self._comparison))

    def _junction(self, operator: str, operand: Callable[[], Node]) -> Node:
        operands = [operand()]
        while self._accept(operator):
            operands.append(operand())
        return Junction(operator, operands) if len(operands) > 1 else operands[0]

    def _comparison(self) -> Node:
        left = self._unary()
        operator = self._accept(*_COMPARISONS)
        return Comparison(operator, left, self._unary()) if operator else left

    def _unary(self) -> Node:
        self._depth += 1
        if self._depth > _MAX_DEPTH:
            raise invalid_expression("The filter is nested too deeply.")
        node = Not(self._unary()) if self._accept("not") else self._primary()
        self._depth -= 1
        return node

    def _primary(self) -> Node:
        if self._accept("("):
            node = self._disjunction()
            self._expect(")")
            return node
        if constant := self._accept(*_CONSTANTS):
            return Literal(_CONSTANTS[constant])
        if self._next_is("string"):
            return Literal(self._string())
        if self._next_is("number"):
            number = self._take("number")
            return Literal(int(number) if number.lstrip("-").isdigit() else float(number))
        if self._next_is("date"):
            if instant := edm.parse_date(date := self._take("date")):
                return Literal(instant)
            raise invalid_expression(f"'{date}' is not a valid Edm.DateTimeOffset.")
        name = self._take("name")
        if self._accept("("):
            return self._function(name)
        return self._lambda(name) if self._accept("/") else Name(name)

    def _function(self, function: str) -> Node:
        if function.startswith(("search.ismatch", "geo.")):
            raise not_modelled(f"the function '{function}'")
        if function != "search.in":
            raise invalid_expression(f"The function '{function}' is not supported.")
        name = self._take("name")
        self._expect(",")
        values = self._string()
        delimiters = self._string() if self._accept(",") else " ,"
        self._expect(")")
        if not delimiters:
            raise invalid_expression("The delimiters of 'search.in' cannot be empty.")
        return SearchIn(name, frozenset(re.findall(f"[^{re.escape(delimiters)}]+", values)))

    def _lambda(self, collection: str) -> Node:
        quantifier = self._expect("any", "all")
        self._expect("(")
        if quantifier == "any" and self._accept(")"):
            return Lambda(collection, quantifier)
        variable = self._take("name")
        self._expect(":")
        body = self._disjunction()
        self._expect(")")
        return Lambda(collection, quantifier, variable, body)

    def _string(self) -> str:
        return self._take("string")[1:-1].replace("''", "'")

    def _next_is(self, kind: str) -> bool:
        return bool(self._remaining) and self._remaining[-1].lastgroup == kind

    def _take(self, kind: str) -> str:
        if not self._next_is(kind):
            raise self._syntax_error()
        return self._remaining.pop()[0]

    def _accept(self, *texts: str) -> str | None:
        if self._remaining and self._remaining[-1][0] in texts:
            return self._remaining.pop()[0]
        return None

    def _expect(self, *texts: str) -> str:
        if text := self._accept(*texts):
            return text
        raise self._syntax_error()

    def _syntax_error(self) -> ServiceError:
        position = self._remaining[-1].start() if self._remaining else self._length
        return invalid_expression(f"Syntax error at position {position}.")
