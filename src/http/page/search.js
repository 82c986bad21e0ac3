// The search box. Its state is the address's query, so facets and pages are plain links.

/** @import { Field } from "./api.js" */
import { call, explain } from "./api.js";
import { counted, documentLink, element, fill, number, part, quiet, typedPart } from "./dom.js";

/**
 * @typedef {{text: string, pageNumber: number | null}} Passage
 * @typedef {{documentId: string, documentName: string, projectId: string | null, projectName: string, passages: Passage[]}} Hit
 * @typedef {object} Meta
 * @property {Record<string, Record<string, number>>} [facets]
 * @property {{filter: string[], sort: string[]}} [dropped]
 * @property {{reasons: string[]}} [degraded]
 * @typedef {{searchResults: Hit[], count: number, meta: Meta[]}} Answer
 */

const PAGE_SIZE = 2;
/** The API reads ten passages for each unit of `pageSize`, then groups them by document. */
const PASSAGES_PER_PAGE = PAGE_SIZE * 10;
const PASSAGES_SHOWN = 2;
const FACET_VALUES_SHOWN = 6;
const FILTER_NAME = /^and\[(.+)\]$/;

/** @type {Record<string, string>} */
const ENTITIES = { "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" };

/** @type {Record<string, string>} */
const DEGRADED_ADVICE = {
  "index-rebuilding": "The index is being refilled. Search again once the index lag is 0.",
  "chunk-parent-fields-unstamped": "Some chunks lack a field. Run “restamp backfill --live”.",
};

/** @param {URLSearchParams} query */
export function openSearch(query) {
  const input = typedPart("keywords", HTMLInputElement);
  /** @type {string[] | undefined} Unknown until the declaration has come. */
  let facetKeys;
  let latestRun = 0;

  /** @returns {Promise<boolean>} Whether this run's answer is on show. */
  async function run() {
    if (!facetKeys) return false;
    const thisRun = ++latestRun;
    const outcome = await ask(query, facetKeys).catch(explain);
    if (thisRun !== latestRun || !input.isConnected) return false;
    draw(query, outcome);
    return true;
  }

  input.value = query.get("keywords") ?? "";
  part("search-form").addEventListener("submit", (event) => {
    event.preventDefault();
    const next = address(query, "keywords", input.value.trim());
    if (next === location.hash) run();
    else location.hash = next;
  });
  return {
    /** @param {Field[]} fields */
    declare(fields) {
      const keys = fields.filter((field) => field.facet).map((field) => field.key);
      if (keys.join() === facetKeys?.join()) return;
      facetKeys = keys;
      run();
    },
    /** @param {URLSearchParams} next */
    async navigate(next) {
      query = next;
      input.value = query.get("keywords") ?? "";
      const wasInResults = part("search").querySelector("a:focus") !== null;
      // The link that was followed is gone, so the reader resumes at the top of the results.
      if ((await run()) && wasInResults) part("search-summary").focus();
    },
  };
}

/** @param {URLSearchParams} query */
const filtersOf = (query) => [...query].filter(([name]) => FILTER_NAME.test(name));

/** @param {URLSearchParams} query @returns {number} From 1. */
const pageOf = (query) => Math.max(1, Number.parseInt(query.get("page") ?? "") || 1);

/**
 * The address with one parameter changed, or removed if `value` is empty. Paging starts over.
 * @param {URLSearchParams} query @param {string} name @param {string} value
 */
function address(query, name, value) {
  const next = new URLSearchParams(query);
  next.delete("page");
  if (value) next.set(name, value);
  else next.delete(name);
  return `#/?${next}`;
}

/**
 * @param {URLSearchParams} query @param {string[]} facetKeys
 * @returns {Promise<Answer | undefined>} Nothing, if there are no words to find.
 */
async function ask(query, facetKeys) {
  const keywords = query.get("keywords");
  if (!keywords) return undefined;
  const parameters = new URLSearchParams([
    ["dataset", "DocumentChunk"],
    ["keywords", keywords],
    ["facets", facetKeys.join()],
    ["pageSize", String(PAGE_SIZE)],
    ["pageNum", String(pageOf(query) - 1)],
    ...filtersOf(query),
  ]);
  return (await call(`search?${parameters}`))[0];
}

/** @param {URLSearchParams} query @param {Answer | string | undefined} outcome Text is an error. */
function draw(query, outcome) {
  fill("filters", ...filtersOf(query).map(([name, value]) => filterChip(query, name, value)));
  if (typeof outcome !== "object") {
    fill(
      "search-summary",
      outcome ? "" : "Type a word or two to find the passages that hold them.",
    );
    fill("search-notices", !!outcome && element("p", { class: "notice bad" }, outcome));
    fill("facets");
    fill("results");
    return;
  }
  const { searchResults, count, meta } = outcome;
  const facets = Object.entries(meta[0].facets ?? {});
  const none = "No passage matches. Try other words, or fewer filters.";
  fill("search-summary", count ? counted(count, "matching passage") : none);
  fill(
    "search-notices",
    ...caveats(meta[0]).map((text) => element("p", { class: "notice busy" }, text)),
  );
  fill("facets", ...facets.map(([key, counts]) => facet(query, key, counts)));
  fill("results", ...searchResults.map(result), pager(query, count));
}

/** @param {Meta} meta */
function caveats({ degraded, dropped }) {
  const ignored = dropped ? [...dropped.filter, ...dropped.sort] : [];
  const reasons = (degraded?.reasons ?? []).map(
    (reason) => `Results may be incomplete (${reason}). ${DEGRADED_ADVICE[reason] ?? ""}`,
  );
  const keys = ignored.map((key) => `The search dropped “${key}”, which it cannot use. Remove it.`);
  return [...reasons, ...keys];
}

/** @param {URLSearchParams} query @param {string} name @param {string} value */
function filterChip(query, name, value) {
  const text = `${name.replace(FILTER_NAME, "$1")}: ${value}`;
  const href = address(query, name, "");
  return element("a", { class: "badge info", href, "aria-label": `Remove ${text}` }, `${text} ×`);
}

/** @param {HTMLElement[]} items @param {number} shown The rest are folded away. */
function folded(items, shown) {
  const rest = items.slice(shown);
  const summary = element("summary", {}, `${number(rest.length)} more`);
  return [...items.slice(0, shown), rest.length > 0 && element("details", {}, summary, ...rest)];
}

/** @param {URLSearchParams} query @param {string} key @param {Record<string, number>} counts */
function facet(query, key, counts) {
  const name = `and[${key}]`;
  const choices = Object.entries(counts)
    .sort(([, a], [, b]) => b - a)
    .map(([value, count]) => {
      const label = [element("span", {}, value), " ", element("small", {}, number(count))];
      // The API splits a filter at commas and trims the parts, so these would match nothing.
      if (value.includes(",") || value !== value.trim()) {
        const title = "A value with a comma, or a space at either end, cannot be a filter";
        return element("span", { class: "choice", title }, ...label);
      }
      const isChosen = query.get(name) === value;
      const href = address(query, name, isChosen ? "" : value);
      return element("a", { class: "choice", href, "aria-current": String(isChosen) }, ...label);
    });
  if (choices.length === 0) return false;
  return element("div", {}, element("h3", {}, key), ...folded(choices, FACET_VALUES_SHOWN));
}

/** @param {Hit} hit */
function result({ documentId, documentName, projectId, projectName, passages }) {
  /** @param {Passage} passage */
  const quote = ({ text, pageNumber }) =>
    element(
      "p",
      { class: "passage" },
      pageNumber !== null && element("small", {}, `p. ${pageNumber} `),
      ...highlighted(text),
    );
  return element(
    "article",
    {},
    element(
      "h3",
      {},
      documentLink(documentId, documentName),
      " ",
      !!projectId && element("small", {}, projectName),
    ),
    ...folded(passages.map(quote), PASSAGES_SHOWN),
  );
}

/**
 * A snippet is escaped text with `<mark>` around its matches. No HTML parser ever sees it.
 * @param {string} snippet
 */
function highlighted(snippet) {
  return snippet.split(/<\/?mark>/).map((piece, position) => {
    const text = piece.replace(/&#?\w+;/g, (entity) => ENTITIES[entity] ?? entity);
    return position % 2 ? element("mark", {}, text) : text;
  });
}

/** @param {URLSearchParams} query @param {number} count */
function pager(query, count) {
  const [page, last] = [pageOf(query), Math.ceil(count / PASSAGES_PER_PAGE)];
  if (count === 0 || (page === 1 && last === 1)) return false;
  /** @param {number} target @param {string} text */
  const link = (target, text) =>
    element("a", { href: address(query, "page", String(target)) }, text);
  return element(
    "nav",
    { class: "pager", "aria-label": "Pages" },
    page > 1 && link(Math.min(page - 1, last), "Previous"),
    quiet(
      page > last ? "The results end before this page" : `Page ${number(page)} of ${number(last)}`,
    ),
    page < last && link(page + 1, "Next"),
  );
}
