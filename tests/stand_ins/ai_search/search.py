"""One query, from its body to its page of results."""

from .errors import bad_request, invalid_request, not_modelled
from .facets import count_facets
from .filters import compile_filter
from .highlights import Highlighter
from .index import Index
from .matching import Matcher, Scores
from .messages import JsonObject
from .ordering import order
from .query_syntax import Occur, parse_query
from .schema import project

_DEFAULT_PAGE = 50
_MAX_PAGE = 1000
_MAX_SKIP = 100_000
_MAX_TOP = 2**31 - 1
_SEARCH_MODES = {"any": Occur.SHOULD, "all": Occur.MUST}
_PARAMETER_TYPES: dict[str, type] = {
    "count": bool,
    "facets": list,
    "filter": str,
    "highlight": str,
    "highlightPostTag": str,
    "highlightPreTag": str,
    "orderby": str,
    "queryType": str,
    "scoringStatistics": str,  # Like sessionId, it has no effect with one shard and one replica.
    "search": str,
    "searchFields": str,
    "searchMode": str,
    "select": str,
    "sessionId": str,
    "skip": int,
    "top": int,
}
_NOT_MODELLED = ("answers", "captions", "minimumCoverage", "scoringP", "semantic", "vector")


def search(body: JsonObject, index: Index, url: str) -> JsonObject:
    parameters = _checked_parameters(body)
    selection = index.schema.selection(parameters.get("select"))
    highlighter = Highlighter(
        index,
        parameters.get("highlight", ""),
        parameters.get("highlightPreTag"),
        parameters.get("highlightPostTag"),
    )
    scores, sought_words = _find(parameters, index)

    reply: JsonObject = {}
    if parameters.get("count"):
        reply["@odata.count"] = len(scores)
    if facets := parameters.get("facets"):
        documents = [index.visible[key] for key in scores]
        reply["@search.facets"] = count_facets(facets, documents, index.schema)

    skip, top = parameters.get("skip", 0), parameters.get("top")
    size = _DEFAULT_PAGE if top is None else min(top, _MAX_PAGE)
    reply["value"] = []
    for key in order(scores, parameters.get("orderby"), index)[skip : skip + size]:
        hit: JsonObject = {"@search.score": scores[key]}
        if fragments := highlighter.fragments(index.visible[key], sought_words):
            hit["@search.highlights"] = fragments
        reply["value"].append(hit | project(index.visible[key], selection))

    if top != size and skip + size < len(scores):
        still_wanted = {} if top is None else {"top": top - size}
        reply["@search.nextPageParameters"] = parameters | {"skip": skip + size} | still_wanted
        reply["@odata.nextLink"] = url
    return reply


def _checked_parameters(body: JsonObject) -> JsonObject:
    for name, value in body.items():
        if name.startswith(_NOT_MODELLED):
            raise not_modelled(f"the parameter '{name}'")
        if name not in _PARAMETER_TYPES:
            raise invalid_request(
                f"The parameter '{name}' is not a valid parameter for the operation 'search'."
            )
        if value is not None and type(value) is not _PARAMETER_TYPES[name]:
            raise invalid_request(f"The parameter '{name}' has the wrong type.")
    parameters = {name: value for name, value in body.items() if value is not None}
    for name, limit in (("skip", _MAX_SKIP), ("top", _MAX_TOP)):
        if not 0 <= parameters.get(name, 0) <= limit:
            raise bad_request(f"The value of '{name}' must be between 0 and {limit}.")
    if parameters.get("queryType") == "semantic":
        raise not_modelled("semantic ranking")
    for name, choices in (("queryType", ("simple", "full")), ("searchMode", _SEARCH_MODES)):
        if name in parameters and parameters[name] not in choices:
            raise invalid_request(f"'{parameters[name]}' is not a valid value for '{name}'.")
    return parameters


def _find(parameters: JsonObject, index: Index) -> tuple[Scores, dict[str, set[str]]]:
    """The documents that pass both the text and the filter, and the words to highlight."""
    default = _SEARCH_MODES[parameters.get("searchMode", "any")]
    full = parameters.get("queryType") == "full"
    query = parse_query(parameters.get("search", ""), full=full, default=default)
    fields = list(index.text)
    if listed := parameters.get("searchFields"):
        fields = [
            index.schema.searchable_field(name.strip(), "the search field list").name
            for name in listed.split(",")
        ]
    matcher = Matcher(index, default)
    scores = matcher.run(query, fields) or {}
    if expression := parameters.get("filter"):
        passes, visible = compile_filter(expression, index.schema), index.visible
        scores = {key: score for key, score in scores.items() if passes(visible[key])}
    return scores, matcher.sought_words
