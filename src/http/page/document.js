// One document: its row beside the copies in its chunks and in the index.

/** @import { Overview, Values } from "./api.js" */
import { call, explain } from "./api.js";
import { badge, counted, element, fill, number, part, sum, tile } from "./dom.js";
import { openEditor } from "./editor.js";

/**
 * @typedef {{current: boolean, count: number, values: Values}} Group Copies with the same stamp.
 * @typedef {{row: Values, work: string[], chunks: Group[], index: Group[], stamp: Values}} Copies
 */

const QUICKEST_REFRESH_MS = 250;
const IDLE_REFRESH_MS = 5_000;
/** Other marks, such as `hiding`, stay for a while after the copies have followed. */
const WORK_ON_COPIES = ["pending", "ingesting", "moving"];

/**
 * @param {string} id
 * @param {() => void} refresh
 * @returns {import("./page.js").View}
 */
export function openDocument(id, refresh) {
  const path = `documents/${encodeURIComponent(id)}`;
  const details = part("details");
  /** @type {Overview | undefined} */
  let overview;
  /** @type {ReturnType<typeof openEditor> | undefined} */
  let editor;
  /** @type {{done: string, at: number} | undefined} The write that the copies have yet to follow. */
  let followed;
  let isWriting = false;

  /** @param {string} done @param {string} route @param {{method: string, body?: Values}} request */
  async function write(done, route, request) {
    if (isWriting) return;
    isWriting = true;
    followed = undefined;
    fill("refusal");
    fill("progress", "Sending…");
    const at = performance.now();
    const refusal = await call(route, request).then(() => "", explain);
    isWriting = false;
    if (!details.isConnected) return;
    followed = refusal ? undefined : { done, at };
    fill("refusal", refusal);
    fill("progress", !refusal && `${done} Waiting for the chunks and the index…`);
    refresh();
  }

  /** @param {Copies} copies @returns {number} Milliseconds until the next look. */
  function follow(copies) {
    if (!followed) return IDLE_REFRESH_MS;
    const waited = performance.now() - followed.at;
    // Quick at first and then ever slower, since each look reads every chunk.
    if (!isInStep(copies)) return Math.min(IDLE_REFRESH_MS, QUICKEST_REFRESH_MS + waited / 10);
    const seconds = (waited / 1_000).toFixed(1);
    fill(
      "progress",
      `${followed.done} The chunks and the index agreed with the row within ${seconds} s.`,
    );
    followed = undefined;
    return IDLE_REFRESH_MS;
  }

  fill("id", id);
  part("restamp").addEventListener("click", () => {
    write("Re-stamp requested.", `${path}/restamp`, { method: "POST" });
  });
  return {
    async load() {
      /** @type {[Copies, Overview]} */
      const [copies, known] = await Promise.all([
        call(`status/${path}`),
        overview ?? call("status/overview"),
      ]);
      overview = known;
      return () => {
        draw(id, copies);
        details.hidden = false;
        part(known.canWrite ? "editor" : "read-only").hidden = false;
        editor ??= openEditor(known.fields, (name, value) => {
          write(`Saved ${name}.`, path, { method: "PUT", body: { [name]: value } });
        });
        editor.show(copies.row);
        return follow(copies);
      };
    },
  };
}

/** @param {Group[]} groups */
const countOf = (groups) => sum(groups.map((group) => group.count));

/** @param {Group[]} groups */
const currentOf = (groups) => countOf(groups.filter((group) => group.current));

/** @param {Copies} copies */
const isAtWork = ({ work }) => work.some((kind) => WORK_ON_COPIES.includes(kind));

/** @param {Copies} copies */
function isInStep(copies) {
  const { chunks, index } = copies;
  const total = countOf(chunks);
  return !isAtWork(copies) && currentOf(chunks) === total && currentOf(index) === total;
}

/** @param {Copies} copies */
function verdict(copies) {
  if (copies.work.includes("incomplete")) {
    return badge("bad", "Its last ingest stopped halfway. Send the text again");
  }
  if (isInStep(copies)) return badge("good", "In step");
  if (isAtWork(copies)) return badge("busy", "Catching up");
  return badge("busy", "Copies differ. If this lasts, re-stamp");
}

/** @param {string} id @param {Copies} copies */
function draw(id, copies) {
  const { row, work, chunks, index, stamp } = copies;
  const name = String(row.displayName || id);
  const total = countOf(chunks);
  /** @param {string} title @param {Group[]} groups */
  const copiesTile = (title, groups) => {
    if (total === 0) {
      return tile({ title, figure: "–", note: "No text has been ingested", tone: "plain" });
    }
    const [current, missing] = [currentOf(groups), total - countOf(groups)];
    return tile({
      title,
      figure: `${number(current)} of ${number(total)}`,
      note: `Match the row${missing > 0 ? `. Missing: ${number(missing)}` : ""}`,
      tone: current === total ? "good" : "busy",
      share: current / total,
    });
  };
  const rowTile = tile({
    title: "Row",
    figure: work.join(", ") || "No work owed",
    note: row.updatedAt ? `Changed ${new Date(String(row.updatedAt)).toLocaleString()}` : "",
    tone: work.length > 0 ? "busy" : "good",
  });
  const lines = Object.entries(stamp).map(([field, expected]) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, field),
      element("td", { "data-label": "Row" }, shownValue(expected)),
      element("td", { "data-label": "Chunks" }, ...variants(chunks, field, expected)),
      element("td", { "data-label": "Index" }, ...variants(index, field, expected)),
    ),
  );
  document.title = `${name} · restamp`;
  fill("name", name);
  fill("verdict", verdict(copies));
  fill("tiles", rowTile, copiesTile("Chunks", chunks), copiesTile("Index", index));
  fill("copies", ...lines);
}

/** @param {unknown} value */
function shownValue(value) {
  if (value === null) return element("small", {}, "not set");
  if (!Array.isArray(value)) return element("span", {}, String(value));
  return element("span", { class: "badges" }, ...value.map((item) => badge("plain", String(item))));
}

/**
 * Each value that the copies hold for one field, with a count wherever it is not the row's.
 * @param {Group[]} groups @param {string} field @param {unknown} expected
 */
function variants(groups, field, expected) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const { values, count } of groups) {
    const json = JSON.stringify(values[field] ?? null);
    counts.set(json, (counts.get(json) ?? 0) + count);
  }
  if (counts.size === 0) return [element("small", {}, "–")];
  return [...counts].map(([json, count]) =>
    element(
      "div",
      {},
      shownValue(JSON.parse(json)),
      " ",
      json !== JSON.stringify(expected) && badge("busy", `stale in ${counted(count, "chunk")}`),
    ),
  );
}
