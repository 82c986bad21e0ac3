"""One index's documents, as written and as queries see them."""

import time
from collections import deque

from .analysis import Analyzer
from .edm import Document, elements
from .schema import Schema
from .text_index import TextIndex


class Index:
    def __init__(self, schema: Schema) -> None:
        self.written: dict[str, Document] = {}
        self.visible: dict[str, Document] = {}
        self.text: dict[str, TextIndex] = {}
        self._unpublished: deque[tuple[float, str, Document | None]] = deque()
        self.adopt(schema)

    def adopt(self, schema: Schema) -> None:
        self.schema = schema
        for field in schema.fields.values():
            if field.searchable and field.name not in self.text:
                self.text[field.name] = TextIndex(Analyzer(field.analyzer))

    def write(self, changes: dict[str, Document | None]) -> None:
        """Store each document, or delete its key where it is `None`."""
        now = time.monotonic()
        for key, document in changes.items():
            if document is None:
                self.written.pop(key, None)
            else:
                self.written[key] = document
            self._unpublished.append((now, key, document))

    def publish(self, delay_ms: int) -> None:
        """Let queries see the writes that are at least `delay_ms` old."""
        cutoff = time.monotonic() - delay_ms / 1000
        while self._unpublished and self._unpublished[0][0] <= cutoff:
            _, key, document = self._unpublished.popleft()
            # A rewritten document moves to the end, so paging without an order shifts under it.
            before, after = self.visible.pop(key, {}), document or {}
            if document is not None:
                self.visible[key] = document
            for name, text_index in self.text.items():
                if before.get(name) != after.get(name):
                    text_index.replace(key, elements(after.get(name)))
