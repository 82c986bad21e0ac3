"""Checks a filter against an index's fields and compiles it to a predicate."""

import operator
from collections.abc import Callable
from datetime import datetime

from . import edm
from .errors import invalid_expression, not_modelled
from .filter_syntax import (
    Comparison,
    Junction,
    Lambda,
    Literal,
    Name,
    Node,
    Not,
    SearchIn,
    parse_filter,
)
from .schema import Field, Schema

Predicate = Callable[[edm.Document], bool]

_RANGES = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_MIRRORED = {"eq": "eq", "ne": "ne", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_COMPARABLE_WITH: dict[type, set[str]] = {
    str: {edm.STRING},
    bool: {edm.BOOLEAN},
    datetime: {edm.DATE},
    int: {edm.DOUBLE, *edm.INTEGER_BITS},
    float: {edm.DOUBLE, *edm.INTEGER_BITS},
    type(None): edm.PRIMITIVES,
}


def compile_filter(text: str, schema: Schema) -> Predicate:
    return _compile(parse_filter(text), schema)


def _compile(node: Node, schema: Schema) -> Predicate:
    match node:
        case Literal(bool(constant)):
            return lambda _: constant
        case Name(name) if _single_valued(name, schema).primitive == edm.BOOLEAN:
            return lambda document: document.get(name) is True
        case Not(operand):
            negated = _compile(operand, schema)
            return lambda document: not negated(document)
        case Junction(joiner, operands):
            return _join(joiner, [_compile(operand, schema) for operand in operands])
        case Comparison(comparison, Name(name), Literal(value)):
            return _compare(_single_valued(name, schema), comparison, value)
        case Comparison(comparison, Literal(value), Name(name)):
            return _compare(_single_valued(name, schema), _MIRRORED[comparison], value)
        case Comparison():
            raise invalid_expression("A comparison must be between a field and a literal value.")
        case SearchIn(name, values):
            if _single_valued(name, schema).primitive != edm.STRING:
                raise invalid_expression(f"'search.in' takes a string field; '{name}' is not one.")
            return lambda document: document.get(name) in values
        case Lambda():
            return _quantify(node, schema)
    raise invalid_expression("An operand of type 'Edm.Boolean' was expected.")


def _single_valued(name: str, schema: Schema) -> Field:
    field = schema.odata_field(name, "filterable")
    if field.is_collection:
        raise invalid_expression(f"'{name}' is a collection; test it with 'any' or 'all'.")
    return field


def _join(joiner: str, predicates: list[Predicate]) -> Predicate:
    """Pairs of closures run several times faster than `any` or `all` over a generator."""
    if len(predicates) == 1:
        return predicates[0]
    middle = len(predicates) // 2
    left, right = _join(joiner, predicates[:middle]), _join(joiner, predicates[middle:])
    if joiner == "and":
        return lambda document: left(document) and right(document)
    return lambda document: left(document) or right(document)


def _compare(field: Field, comparison: str, value: object) -> Predicate:
    name = field.name
    unordered = value is None or field.primitive == edm.BOOLEAN
    if field.primitive not in _COMPARABLE_WITH[type(value)] or (
        unordered and comparison in _RANGES
    ):
        raise invalid_expression(
            "A binary operator with incompatible types was detected: "
            f"'{comparison}' cannot compare '{name}' ({field.primitive}) with this literal."
        )
    if comparison == "eq":
        return lambda document: document.get(name) == value
    if comparison == "ne":
        return lambda document: document.get(name) != value
    in_range: Callable[..., bool] = _RANGES[comparison]
    return lambda document: name in document and in_range(document[name], value)


def _quantify(node: Lambda, schema: Schema) -> Predicate:
    name = node.collection
    field = schema.odata_field(name, "filterable")
    if not field.is_collection:
        raise invalid_expression(f"'any' and 'all' take a collection; '{name}' is not one.")
    if node.body is None:
        return lambda document: name in document
    if field.primitive != edm.STRING:
        raise not_modelled(f"lambda expressions over {field.definition['type']}")
    wanted = node.quantifier == "any"
    values = _listed_strings(node.body, node.variable, wanted)
    return lambda document: values.isdisjoint(document.get(name, ())) != wanted


def _listed_strings(body: Node, variable: str | None, wanted: bool) -> frozenset[str]:
    """Over strings, `any` can only list wanted values and `all` only unwanted ones."""
    equality, joiner = ("eq", "or") if wanted else ("ne", "and")
    match body:
        case Comparison(comparison, Name(name), Literal(str(value))) | Comparison(
            comparison, Literal(str(value)), Name(name)
        ) if name == variable and comparison == equality:
            return frozenset([value])
        case SearchIn(name, values) if name == variable and wanted:
            return values
        case Not(operand):
            return _listed_strings(operand, variable, not wanted)
        case Junction(used, operands) if used == joiner:
            listed = (_listed_strings(operand, variable, wanted) for operand in operands)
            return frozenset[str]().union(*listed)
    raise invalid_expression(
        "Invalid lambda expression. Over Collection(Edm.String), 'any' takes 'eq' or 'search.in' "
        "joined by 'or', and 'all' takes their negations joined by 'and'. "
        "Each must test the range variable against strings."
    )
