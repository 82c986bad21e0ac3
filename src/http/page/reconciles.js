// Recent reconciles: the last one as a tile, and all of them as a chart.

/** @import { Report } from "./api.js" */
import { counted, dress, duration, element, number, quiet, sum, tile } from "./dom.js";

/** The chart's own units. It is stretched to its panel. */
const [SLOT, BAR, HEIGHT, STUB] = [10, 7, 100, 5];
const MIN_SLOTS = 12;

/** @param {Record<string, number>} drift */
const total = (drift) => sum(Object.values(drift));

/** @param {Report} report */
const hasFailed = (report) => report.problem !== null || report.failedDocuments > 0;

/** @param {Report} report */
function startOf({ startedAt }) {
  return new Date(startedAt).toLocaleString("en", { dateStyle: "medium", timeStyle: "short" });
}

/** @param {Report} report */
function outcome(report) {
  const [found, remaining] = [total(report.found), total(report.remaining)];
  const parts = [
    `${found ? counted(found, "difference") : "no drift"} in ${counted(report.documents, "document")}`,
    found > 0 && (remaining ? `${number(remaining)} left` : "all repaired"),
    !report.live && "dry run",
    !report.finishedAt && "not finished",
    report.failedDocuments > 0 && `${counted(report.failedDocuments, "repair")} failed`,
    report.problem,
  ];
  return parts.filter(Boolean).join(", ");
}

/** @param {Report | undefined} report */
export function lastRunTile(report) {
  const title = "Last reconcile";
  if (!report) return tile({ title, figure: "–", note: "None has run yet", tone: "plain" });
  const age = duration((Date.now() - Date.parse(report.startedAt)) / 1_000);
  const isSettled = report.finishedAt && total(report.remaining) === 0;
  const tone = hasFailed(report) ? "bad" : isSettled ? "good" : "busy";
  return tile({ title, figure: `${age} ago`, note: outcome(report), tone });
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {import("./dom.js").Child[]} children
 */
function shape(tag, attributes, ...children) {
  return dress(
    document.createElementNS("http://www.w3.org/2000/svg", tag),
    attributes,
    ...children,
  );
}

/** @param {Report} report @param {number} slot @param {number} most */
function bar(report, slot, most) {
  const [found, remaining] = [total(report.found), total(report.remaining)];
  // Even a run that found nothing leaves a mark, since a silent reconcile is a fault.
  /** @param {string} kind @param {number} count */
  const block = (kind, count) => {
    const height = STUB + (HEIGHT - STUB) * Math.min(1, count / (most || 1));
    return shape("rect", { class: kind, x: slot * SLOT, y: HEIGHT - height, width: BAR, height });
  };
  return shape(
    "g",
    {},
    shape("title", {}, `${startOf(report)}: ${outcome(report)}`),
    hasFailed(report) && block("bad", Infinity),
    (found > 0 || !hasFailed(report)) && block(found ? "info" : "good", found),
    remaining > 0 && block("busy", remaining),
  );
}

/** @param {Report[]} reports Newest first. */
export function history(reports) {
  if (reports.length === 0) {
    return [quiet("None has run yet. One runs each night, and “restamp reconcile” runs one now.")];
  }
  const runs = reports.toReversed();
  const most = Math.max(...runs.map((report) => total(report.found)));
  const width = Math.max(MIN_SLOTS, runs.length) * SLOT - (SLOT - BAR);
  const chart = shape(
    "svg",
    {
      class: "chart",
      viewBox: `0 0 ${width} ${HEIGHT}`,
      preserveAspectRatio: "none",
      role: "img",
      "aria-label": runs.map((report) => `${startOf(report)}: ${outcome(report)}`).join(". "),
    },
    ...runs.map((report, slot) => bar(report, slot, most)),
  );
  const legend = Object.entries({ good: "clean", info: "repaired", busy: "left", bad: "failed" });
  const keys = legend.map(([tone, text]) => element("span", { class: `key ${tone}` }, text));
  const finding = most ? `The worst found ${counted(most, "difference")}.` : "None found drift.";
  return [
    quiet(`${counted(runs.length, "run")} since ${startOf(runs[0])}. ${finding}`),
    chart,
    element("div", { class: "badges" }, ...keys),
  ];
}
