"""ASP.NET route templates: literals, `{name}` and a closing `{*name}`."""

import re
from dataclasses import dataclass
from enum import IntEnum
from urllib.parse import unquote

from .errors import IndexingError


class Segment(IntEnum):
    """In order of precedence."""

    LITERAL = 0
    PARAMETER = 1
    CATCH_ALL = 2


@dataclass(frozen=True, order=True)
class Route:
    """Routes sort with the most specific first."""

    segments: tuple[tuple[Segment, str], ...]

    @classmethod
    def parse(cls, template: str) -> "Route":
        return cls(tuple((_kind(text), text.lower()) for text in template.split("/") if text))

    def matches(self, raw_path: str) -> bool:
        remaining = _normalised_segments(raw_path)
        for kind, text in self.segments:
            if kind is Segment.CATCH_ALL:
                return True
            segment = remaining.pop(0) if remaining else ""
            if not segment or (kind is Segment.LITERAL and segment != text):
                return False
        return remaining in ([], [""])


def _kind(text: str) -> Segment:
    if "{" not in text:
        return Segment.LITERAL
    if re.fullmatch(r"\{\w+\}", text):
        return Segment.PARAMETER
    if re.fullmatch(r"\{\*{1,2}\w+\}", text):
        return Segment.CATCH_ALL
    raise IndexingError(f"the stand-in does not support the route segment {text}")


def _normalised_segments(raw_path: str) -> list[str]:
    """The host's web server resolves dot segments before it routes, and routing ignores case."""
    segments: list[str] = []
    for segment in map(unquote, raw_path.split("/")[1:]):
        if segment == "..":
            del segments[-1:]
        elif segment != ".":
            segments.append(segment.lower())
    return segments
