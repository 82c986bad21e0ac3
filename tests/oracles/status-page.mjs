// Drives the status page in headless Chromium, against a running server that holds no documents.
// Every declared field is edited, so a declaration with more types tests more controls.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import path from "node:path";
import process from "node:process";
import { setTimeout as sleep } from "node:timers/promises";

import { chromium } from "playwright-core";

const [address, key, screenshotFolder] = process.argv.slice(2);
if (!key) {
  process.stderr.write("usage: node status-page.mjs ADDRESS KEY [SCREENSHOT_FOLDER]\n");
  process.exit(2);
}
const { origin } = new URL(address);
const PATIENCE_MS = 30_000;

const HOSTILE = {
  id: `odd id %2F & é <b>"'+=`,
  name: `<img src=x onerror="document.title='run'"> & <b>notes</b>`,
  project: "<script>document.title='run'</script>",
  value: `<svg onload="document.title='run'">`,
  text: `Quokka <script>document.title='run'</script> <mark>plain</mark> &amp; it's "quoted"`,
};
const REPORTS = [
  [
    "Fish habitat survey",
    "Report",
    "Assessment",
    "Juvenile salmon shelter in the side channels below the weir, where the water stays cool through August.",
  ],
  [
    "Letter on spawning season",
    "Letter",
    "Review",
    "We ask that work in the river pause while salmon are spawning, from September to the first frost.",
  ],
  [
    "Water monitoring plan",
    "Plan",
    "Construction",
    "Six stations record turbidity each hour, and work stops when a reading could harm salmon eggs.",
  ],
  [
    "Fish ladder design",
    "Report",
    "Review",
    "The ladder has fourteen pools, each low enough for an adult salmon to pass at summer flows.",
  ],
];
/** What is typed into each type's control, and what the row must then hold. */
const EDITS = {
  string: [`${HOSTILE.value} edited`, `${HOSTILE.value} edited`],
  "string-list": ["<i>one</i>\ntwo, too", ["<i>one</i>", "two, too"]],
  number: ["-2.5", -2.5],
  integer: ["0", 0],
  boolean: ["false", false],
  date: ["2026-03-01T10:30", "2026-03-01T10:30:00.000Z"],
};

function findChromium() {
  const name = process.env.CHROMIUM || "chromium";
  const folders = name.includes(path.sep) ? ["."] : process.env.PATH.split(path.delimiter);
  const found = folders.map((folder) => path.resolve(folder, name)).find(existsSync);
  assert(found, `${name} was not found: run scripts/install-services, or set CHROMIUM`);
  return found;
}

async function api(method, route, body) {
  const request = { method, headers: { "x-api-key": key }, body: JSON.stringify(body) };
  const response = await fetch(`${origin}/api/${route}`, request);
  const text = await response.text();
  assert(response.ok, `${method} ${route} gave ${response.status}: ${text}`);
  return JSON.parse(text);
}

async function untilSettled() {
  for (const end = Date.now() + PATIENCE_MS; Date.now() < end; await sleep(100)) {
    const status = await api("GET", "status");
    if (status.pending + status.ingesting + status.indexBehind === 0) return status;
  }
  assert.fail("the server's work did not finish");
}

const routeOf = (id) => `documents/${encodeURIComponent(id)}`;

async function addDocument(fields, markdown) {
  await api("POST", "documents", fields);
  return (await api("POST", `${routeOf(fields.id)}/chunks`, { markdown })).chunks;
}

/** Returns how many chunks it made. */
async function makeData() {
  await api("PUT", "projects/weir", { name: "Alder Creek weir", read: ["staff"] });
  await api("PUT", "projects/odd", { name: HOSTILE.project, read: ["staff"] });
  let chunks = 0;
  for (const [position, [displayName, typeId, milestoneId, text]] of REPORTS.entries()) {
    const fields = {
      id: `report-${position}`,
      projectId: "weir",
      displayName,
      typeId,
      milestoneId,
    };
    chunks += await addDocument(fields, text);
  }
  // Long enough for more than one page of passages.
  const day = (number) =>
    `## Day ${number}\n\n${"The gauge was read at dawn and at dusk. ".repeat(60)}`;
  const diary = Array.from({ length: 30 }, (_, number) => day(number + 1)).join("\n\n");
  chunks += await addDocument(
    { id: "diary", projectId: "weir", displayName: "Field diary" },
    diary,
  );
  const odd = {
    id: HOSTILE.id,
    projectId: "odd",
    displayName: HOSTILE.name,
    typeId: HOSTILE.value,
  };
  return chunks + (await addDocument(odd, HOSTILE.text));
}

const browser = await chromium.launch({ executablePath: findChromium() });
const page = await browser.newPage({ viewport: { width: 1200, height: 800 } });
page.setDefaultTimeout(PATIENCE_MS);

const requests = [];
const complaints = [];
page.on("request", (request) => requests.push(request.url()));
page.on("pageerror", (error) => complaints.push(error.message));
page.on("console", (message) => message.type() === "error" && complaints.push(message.text()));

const sees = (selector, text) => page.locator(selector).filter({ hasText: text }).first().waitFor();
const tile = (title) => `.tile[aria-label="${title}"]`;
const press = (name) => page.getByRole("button", { name, exact: true }).click();
const follow = (name) => page.getByRole("link", { name, exact: true }).click();
const stored = (area) => page.evaluate((name) => Object.values(globalThis[name]), area);

/** Chromium logs each refused call, so a step that provokes one takes it off the list. */
function excuseRefusals(status) {
  const others = complaints.filter((text) => !text.includes(`status of ${status}`));
  complaints.splice(0, Infinity, ...others);
}

async function signIn(secret) {
  await page.getByLabel("API key or bearer token").fill(secret);
  await press("Sign in");
}

async function search(words) {
  await page.getByRole("searchbox").fill(words);
  await press("Search");
}

async function assertNothingShows() {
  await page.getByLabel("API key or bearer token").waitFor();
  assert.equal(await page.locator(".tile, article, table").count(), 0);
  assert.deepEqual(await stored("sessionStorage"), []);
}

async function assertTextStayedText() {
  assert.equal(await page.locator("main :is(img, script, b, i, [onload], [onerror])").count(), 0);
  assert.notEqual(await page.title(), "run");
}

/** Checks that the view fits a narrow window, and photographs it wide, and narrow in the dark. */
async function inspect(name) {
  for (const [suffix, width, colorScheme] of [
    ["-narrow", 380, "dark"],
    ["", 1200, "light"],
  ]) {
    await page.setViewportSize({ width, height: 800 });
    await page.emulateMedia({ colorScheme });
    const needed = await page.locator("html").evaluate((root) => root.scrollWidth);
    assert(needed <= width, `${name} needs ${needed} px in a window of ${width}`);
    if (!screenshotFolder) continue;
    const file = path.join(screenshotFolder, `${name}${suffix}.png`);
    // Hiding the caret takes an inline style, which the page's policy refuses.
    await page.screenshot({ path: file, fullPage: true, caret: "initial" });
  }
}

async function edit(field, typed) {
  await page.getByLabel("Field", { exact: true }).selectOption(field.name);
  const control = page.getByLabel("Value", { exact: true });
  await (field.type === "boolean" ? control.selectOption(typed) : control.fill(typed));
  await press("Save");
  await sees("#progress", `Saved ${field.name}. The chunks and the index agreed`);
}

async function assertEverywhere(field, value) {
  assert.deepEqual((await api("GET", routeOf(HOSTILE.id)))[field.name] ?? null, value);
  const line = page.getByRole("row").filter({ has: page.getByText(field.name, { exact: true }) });
  const cells = (await line.locator("td").allTextContents()).map((text) => text.trim());
  assert.deepEqual(cells, Array(3).fill([value ?? "not set"].flat().join("")));
}

const steps = {
  async "nothing shows without a key"() {
    await page.goto(`${origin}/api/status/page`);
    await assertNothingShows();
    assert.deepEqual(
      requests.filter((url) => !url.includes("/api/status/page")),
      [],
    );
  },

  async "a wrong key says so"() {
    await signIn("not-the-key");
    await sees("[role=alert]", "the API key is not valid");
    await assertNothingShows();
    await inspect("sign-in");
    excuseRefusals(401);
  },

  async "counts and coverage follow the server without a reload"() {
    await signIn(key);
    await sees(tile("Stamped coverage"), "No chunks yet");
    const chunks = await makeData();
    const { reconciles } = await untilSettled();
    await sees(tile("Stamped coverage"), `${chunks} of ${chunks} chunks`);
    await sees(`${tile("Stamped coverage")} .figure`, /^100%$/);
    await sees(`${tile("Pending")} .figure`, /^0$/);
    await sees(`${tile("Index lag")} .figure`, /^0$/);
    if (reconciles.length === 0) await sees("#reconciles", "None has run yet");
    else
      await page
        .locator(".chart g")
        .nth(reconciles.length - 1)
        .waitFor();
  },

  async "a search marks its matches, and a facet filters it"() {
    await search("salmon");
    await sees("#search-summary", "4 matching passages");
    assert.deepEqual(await page.locator("mark").allTextContents(), Array(4).fill("salmon"));
    await inspect("overview");
    await follow("Report 2");
    await sees("#search-summary", "2 matching passages");
    const names = await page.locator("article h3 a").allTextContents();
    assert.deepEqual(names.sort(), ["Fish habitat survey", "Fish ladder design"]);
    await follow("Remove type: Report");
    await sees("#search-summary", "4 matching passages");
  },

  async "results are paged, and an empty or a dropped search says so"() {
    await search("gauge");
    await follow("Next");
    await sees(".pager", "Page 2 of");
    await sees("article", "Field diary");
    await search("zeppelin");
    await sees("#search-summary", "No passage matches");
    await page.goto(`${origin}/api/status/page#/?keywords=salmon&and[colour]=red`);
    await sees("#search-notices", "dropped “colour”");
    await follow("Remove colour: red");
    await page.locator("#search-notices p").waitFor({ state: "detached" });
  },

  async "hostile text stays text"() {
    await search("quokka");
    await follow(`${HOSTILE.value} 1`);
    await sees("#filters", HOSTILE.value);
    assert.equal(await page.locator(".passage").textContent(), HOSTILE.text);
    assert.deepEqual(await page.locator("mark").allTextContents(), ["Quokka"]);
    await sees("article h3", HOSTILE.project);
    await assertTextStayedText();
    await follow(HOSTILE.name);
    await sees("h1", HOSTILE.name);
    await page.reload();
    await sees("#copies", HOSTILE.value);
    assert.equal(await page.locator("#id").textContent(), HOSTILE.id);
    await assertTextStayedText();
  },

  async "chunks and index follow an edit of each field, and its clearing"() {
    const { fields } = await api("GET", "status/overview");
    const editable = fields.filter((field) => field.name !== "projectId");
    const offered = await page.locator("#field option").allTextContents();
    assert.deepEqual(
      offered,
      editable.map((field) => field.name),
    );
    for (const field of editable) {
      const [typed, value] = EDITS[field.type];
      await edit(field, typed);
      await assertEverywhere(field, value);
    }
    await edit(editable[0], "");
    await assertEverywhere(editable[0], null);
    await assertTextStayedText();
    await inspect("document");
  },

  async "chunks and index follow a re-stamp"() {
    const before = await api("GET", routeOf(HOSTILE.id));
    await press("Re-stamp");
    await sees("#progress", "Re-stamp requested. The chunks and the index agreed");
    await sees(tile("Chunks"), "1 of 1");
    await sees(tile("Index"), "1 of 1");
    assert.notEqual((await api("GET", routeOf(HOSTILE.id))).updatedAt, before.updatedAt);
    await untilSettled();
  },

  async "a missing document says so"() {
    await page.goto(`${origin}/api/status/page#/document?id=missing`);
    await sees("#problem", "It may have been deleted");
    await follow("← Status and search");
    await sees(tile("Pending"), "Pending");
    excuseRefusals(404);
  },

  async "the key stays in the tab, until signing out"() {
    assert.deepEqual(await stored("sessionStorage"), [key]);
    assert.deepEqual(await stored("localStorage"), []);
    assert.deepEqual(await page.context().cookies(), []);
    assert(![page.url(), ...requests].some((url) => url.includes(`=${encodeURIComponent(key)}`)));
    await press("Sign out");
    await assertNothingShows();
  },

  async "no request left the origin, and the console is clean"() {
    assert.deepEqual(
      requests.filter((url) => !url.startsWith(`${origin}/`)),
      [],
    );
    assert.deepEqual(complaints, []);
  },
};

try {
  for (const [name, step] of Object.entries(steps)) {
    process.stdout.write(`${name}\n`);
    await step();
  }
} catch (error) {
  process.exitCode = 1;
  console.error(error, "\nThe console said:", complaints);
  console.error("The page said:", await page.locator("body").innerText());
} finally {
  await browser.close();
}
