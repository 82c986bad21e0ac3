// Chooses the view from the credential and the address, and keeps it fresh while it is visible.

import { ApiError, call, credential, explain } from "./api.js";
import { openDocument } from "./document.js";
import { fill, part, typedPart } from "./dom.js";
import { openOverview } from "./overview.js";

/**
 * @typedef {object} View
 * @property {() => Promise<() => number>} load Fetches, and gives a function that draws what came
 *   and returns the milliseconds until the next load. An answer that is overtaken is never drawn.
 * @property {(query: URLSearchParams) => void} [navigate] Takes a new address in place.
 */

const RETRY_MS = 5_000;

/** @type {View | undefined} */
let view;
let latestLoad = 0;
let timer = 0;
let overviewAddress = "#/";

/** @param {string} template */
function mount(template) {
  view = undefined;
  latestLoad += 1;
  document.title = "restamp";
  part("sign-out").hidden = !credential.get();
  part("view").replaceChildren(typedPart(template, HTMLTemplateElement).content.cloneNode(true));
  part("view").querySelector("h1")?.focus();
}

async function refresh() {
  clearTimeout(timer);
  const load = ++latestLoad;
  if (!view || document.hidden) return;
  let delay = RETRY_MS;
  try {
    const draw = await view.load();
    if (load !== latestLoad) return;
    delay = draw();
    fill("problem");
  } catch (error) {
    if (load !== latestLoad) return;
    if (error instanceof ApiError && error.status === 401) return signOut(error.message);
    fill("verdict", "Not up to date");
    fill("problem", `${explain(error)} This page keeps trying.`);
  }
  timer = setTimeout(refresh, delay);
}

function signOut(reason = "") {
  credential.forget();
  mount("sign-in-view");
  fill("problem", reason);
  const input = typedPart("credential", HTMLInputElement);
  input.focus();
  part("sign-in").addEventListener("submit", async (event) => {
    event.preventDefault();
    const secret = input.value.trim().replace(/^bearer\s+/i, "");
    try {
      // A header cannot carry anything else.
      if (!/^[ -~]+$/.test(secret)) throw new Error("That is not a key or a token. Copy it again.");
      await call("status/overview", { secret });
      credential.keep(secret);
      route();
    } catch (error) {
      fill("problem", explain(error));
      input.select();
    }
  });
}

function route() {
  if (!credential.get()) return signOut();
  const [path, ...rest] = location.hash.split("?");
  const query = new URLSearchParams(rest.join("?"));
  const id = path === "#/document" && query.get("id");
  if (id) {
    mount("document-view");
    part("back").setAttribute("href", overviewAddress);
    view = openDocument(id, refresh);
  } else {
    overviewAddress = `#/?${query}`;
    if (view?.navigate) return view.navigate(query);
    mount("overview-view");
    view = openOverview(query);
  }
  refresh();
}

part("sign-out").addEventListener("click", () => signOut());
addEventListener("hashchange", route);
document.addEventListener("visibilitychange", refresh);
route();
