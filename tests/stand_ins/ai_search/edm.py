"""The entity data model: field types, and their values on the wire and in memory."""

import re
from datetime import UTC, datetime
from typing import Any

from .errors import invalid_request

STRING = "Edm.String"
BOOLEAN = "Edm.Boolean"
DATE = "Edm.DateTimeOffset"
DOUBLE = "Edm.Double"
INTEGER_BITS = {"Edm.Int32": 32, "Edm.Int64": 64}
PRIMITIVES = {STRING, BOOLEAN, DATE, DOUBLE, *INTEGER_BITS}

DATE_PATTERN = r"\d{4}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:\.\d{1,12})?)?(?:Z|[+-]\d\d:\d\d)"

# Field name to value. Nulls and empty collections are left out. Never changed once stored.
Document = dict[str, Any]


def parse_date(text: str) -> datetime | None:
    """The instant in UTC, cut to the milliseconds that the service keeps."""
    if not re.fullmatch(DATE_PATTERN, text):
        return None
    try:
        instant = datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        return None
    return instant.replace(microsecond=instant.microsecond // 1000 * 1000)


def from_wire(value: object, primitive: str) -> object:
    match value:
        case bool():
            if primitive == BOOLEAN:
                return value
        case int() if primitive in INTEGER_BITS:
            bound = 1 << (INTEGER_BITS[primitive] - 1)
            if -bound <= value < bound:
                return value
        case int() | float() if primitive == DOUBLE and abs(value) < 1.79e308:
            return float(value)
        case str() if primitive == STRING:
            return value
        case str() if primitive == DATE and (instant := parse_date(value)):
            return instant
    raise invalid_request(
        f"Cannot convert the literal '{str(value)[:100]}' to the expected type '{primitive}'."
    )


def to_wire(value: object) -> object:
    if isinstance(value, list):
        return [to_wire(element) for element in value]
    if isinstance(value, datetime):
        text = value.replace(tzinfo=None).isoformat(timespec="milliseconds")
        return text.rstrip("0").removesuffix(".") + "Z"
    return value


def elements(value: object) -> list[Any]:
    """A stored value as a list, whether its field is a collection or not."""
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
