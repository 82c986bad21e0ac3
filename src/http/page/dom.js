// Builds nodes and words. A string only ever becomes a text node, never markup.

/**
 * @typedef {Node | string | false} Child `false` is left out.
 * @typedef {"good" | "busy" | "bad" | "plain"} Tone
 */

/**
 * @template {Element} T
 * @param {T} node
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function dress(node, attributes, ...children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  node.append(...children.filter((child) => child !== false));
  return node;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {Child[]} children
 */
export function element(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, ...children);
}

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 */
export function typedPart(id, type) {
  const found = document.getElementById(id);
  if (found instanceof type) return found;
  throw new Error(`The page has no ${type.name} #${id}. Reload it.`);
}

/** @param {string} id */
export const part = (id) => typedPart(id, HTMLElement);

/**
 * Replaces a part's content without disturbing a reader: unchanged content is left alone, and
 * the focus returns to the link that had it.
 * @param {string} id
 * @param {Child[]} children
 */
export function fill(id, ...children) {
  const parent = part(id);
  const next = dress(/** @type {Element} */ (parent.cloneNode()), {}, ...children);
  if (next.isEqualNode(parent)) return;
  const focused = parent.querySelector("a:focus")?.getAttribute("href");
  parent.replaceChildren(...next.childNodes);
  const links = [...parent.querySelectorAll("a")];
  links.find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

/** @param {Child[]} children */
export const quiet = (...children) => element("p", { class: "quiet" }, ...children);

/** @param {Tone} tone @param {string} text */
export const badge = (tone, text) => element("span", { class: `badge ${tone}` }, text);

/** @param {string} id @param {string | null} name */
export function documentLink(id, name) {
  return element("a", { href: `#/document?${new URLSearchParams({ id })}` }, name || id);
}

/** @param {{title: string, figure: string, note: string, tone: Tone, share?: number}} content */
export function tile({ title, figure, note, tone, share }) {
  return element(
    "section",
    { class: `panel tile ${tone}`, "aria-label": title },
    element("h2", {}, title),
    element("p", { class: "figure" }, figure),
    share !== undefined && element("progress", { value: share, "aria-label": title }),
    quiet(note),
  );
}

/** @param {number} count */
export const number = (count) => count.toLocaleString("en");

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

/** @param {number[]} counts */
export const sum = (counts) => counts.reduce((total, count) => total + count, 0);

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 120) return `${Math.max(0, Math.floor(seconds))} s`;
  if (seconds < 2 * 3_600) return `${Math.floor(seconds / 60)} min`;
  if (seconds < 2 * 86_400) return `${Math.floor(seconds / 3_600)} h`;
  return `${Math.floor(seconds / 86_400)} days`;
}
