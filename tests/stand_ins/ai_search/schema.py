"""Index definitions: their defaults, their rules, and which changes an index can take."""

import re
from dataclasses import dataclass

from . import edm
from .errors import ServiceError, bad_request, invalid_expression, invalid_request, not_modelled
from .messages import JsonObject

_FIELD_NAME = re.compile(r"(?!azureSearch)[A-Za-z][A-Za-z0-9_]{0,127}")
_BUILT_IN_ANALYZER = re.compile(
    r"[a-z]{2}(-[A-Za-z]+)?\.(microsoft|lucene)|standard(asciifolding)?\.lucene"
    r"|standard|keyword|pattern|simple|stop|whitespace"
)
_ANALYZER_SLOTS = ("analyzer", "indexAnalyzer", "searchAnalyzer")
# `retrievable` and `searchAnalyzer` act at query time only, so the service lets them change.
_FIXED_AT_CREATION = (
    "type",
    "key",
    "searchable",
    "filterable",
    "sortable",
    "facetable",
    "stored",
    "analyzer",
    "indexAnalyzer",
)


@dataclass(frozen=True)
class Field:
    name: str
    primitive: str
    is_collection: bool
    key: bool
    searchable: bool
    filterable: bool
    sortable: bool
    facetable: bool
    retrievable: bool
    analyzer: str | None
    definition: JsonObject  # As given, with every default filled in.


class Schema:
    def __init__(self, definition: JsonObject) -> None:
        given = definition.get("fields")
        if not isinstance(given, list) or not all(isinstance(entry, dict) for entry in given):
            raise invalid_request("'fields' must be an array of field definitions.")
        analyzers = definition.get("analyzers") or []
        custom_analyzers = [entry.get("name") for entry in analyzers if isinstance(entry, dict)]
        fields = [_parse_field(entry, custom_analyzers) for entry in given]

        self.fields = {field.name: field for field in fields}
        if len(self.fields) != len(fields):
            raise _invalid_definition("Field names must be unique.")
        keys = [field for field in fields if field.key]
        if len(keys) != 1:
            raise _invalid_definition(f"Found {len(keys)} key fields; exactly one is required.")
        self.key = keys[0].name
        self.definition = {**definition, "fields": [field.definition for field in fields]}

    def require_reachable_from(self, current: "Schema") -> None:
        for name, before in current.fields.items():
            after = self.fields.get(name)
            if after is None:
                raise _not_allowed(f"Existing field(s) '{name}' cannot be deleted.")
            if any(before.definition[p] != after.definition[p] for p in _FIXED_AT_CREATION):
                raise _not_allowed(f"Existing field '{name}' cannot be changed.")

    def odata_field(self, name: str, flag: str) -> Field:
        """The field that an OData expression names, provided that it has `flag`."""
        field = self.fields.get(name)
        if field is None:
            raise invalid_expression(
                f"Could not find a property named '{name}' on type 'search.document'."
            )
        if not field.definition[flag]:
            raise invalid_expression(f"'{name}' is not a {flag} field.")
        return field

    def searchable_field(self, name: str, used_in: str) -> Field:
        field = self.fields.get(name)
        if field is None:
            raise bad_request(f"Unknown field '{name}' in {used_in}.")
        if not field.searchable:
            raise bad_request(f"The field '{name}' in {used_in} is not searchable.")
        return field

    def selection(self, select: str | None) -> list[Field]:
        if select is None or select.strip() in ("", "*"):
            return [field for field in self.fields.values() if field.retrievable]
        return [self.odata_field(name.strip(), "retrievable") for name in select.split(",")]


def project(document: edm.Document, selection: list[Field]) -> JsonObject:
    return {
        field.name: edm.to_wire(document.get(field.name, [] if field.is_collection else None))
        for field in selection
    }


def _parse_field(given: JsonObject, custom_analyzers: list[object]) -> Field:
    name, edm_type = given.get("name"), given.get("type")
    if not isinstance(name, str) or not _FIELD_NAME.fullmatch(name):
        raise _invalid_definition(f"'{name}' is not a valid field name.")
    if not isinstance(edm_type, str):
        raise _invalid_definition(f"The field '{name}' has no type.")
    collection = re.fullmatch(r"Collection\((.+)\)", edm_type)
    primitive = collection[1] if collection else edm_type
    if primitive in ("Edm.ComplexType", "Edm.GeographyPoint", "Edm.Single"):
        raise not_modelled(f"the type '{edm_type}'")
    if primitive not in edm.PRIMITIVES:
        raise _invalid_definition(f"The field '{name}' has the unknown type '{edm_type}'.")

    defaults: JsonObject = {
        "key": False,
        "searchable": primitive == edm.STRING,
        "filterable": True,
        "sortable": not collection,
        "facetable": True,
        "retrievable": True,
        "stored": True,
    }
    definition = {**defaults, **dict.fromkeys(_ANALYZER_SLOTS), "synonymMaps": []}
    definition |= {attribute: value for attribute, value in given.items() if value is not None}
    if not all(isinstance(definition[flag], bool) for flag in defaults):
        raise _invalid_definition(f"The flags of the field '{name}' must be Booleans.")
    field = Field(
        name=name,
        primitive=primitive,
        is_collection=bool(collection),
        analyzer=definition["analyzer"] or definition["indexAnalyzer"],
        definition=definition,
        **{flag: definition[flag] for flag in defaults if flag != "stored"},
    )
    _check_flags(field)
    _check_analyzers(field, custom_analyzers)
    return field


def _check_flags(field: Field) -> None:
    if field.searchable and field.primitive != edm.STRING:
        raise _invalid_definition(f"The field '{field.name}' is not text and cannot be searchable.")
    if field.sortable and field.is_collection:
        raise _invalid_definition(f"The collection '{field.name}' cannot be sortable.")
    if field.key and not (field.definition["type"] == edm.STRING and field.retrievable):
        raise _invalid_definition(f"The key '{field.name}' must be a retrievable Edm.String.")


def _check_analyzers(field: Field, custom_analyzers: list[object]) -> None:
    named = {slot: name for slot in _ANALYZER_SLOTS if (name := field.definition[slot])}
    if named and not field.searchable:
        raise _invalid_definition(f"The field '{field.name}' has an analyzer but isn't searchable.")
    if list(named) not in ([], ["analyzer"], ["indexAnalyzer", "searchAnalyzer"]):
        raise _invalid_definition(
            f"The field '{field.name}' takes either analyzer, or indexAnalyzer and searchAnalyzer."
        )
    for name in named.values():
        if name not in custom_analyzers and not _BUILT_IN_ANALYZER.fullmatch(str(name)):
            raise _invalid_definition(f"The field '{field.name}' has an unknown analyzer '{name}'.")


def _invalid_definition(details: str) -> ServiceError:
    return invalid_request(f"definition : {details}")


def _not_allowed(message: str) -> ServiceError:
    return bad_request(message, code="OperationNotAllowed")
