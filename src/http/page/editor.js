// The form that edits one declared field, with a control for each type.

/** @import { Field, FieldType, Values } from "./api.js" */
import { element, fill, part, typedPart } from "./dom.js";

/**
 * @typedef {object} Control
 * @property {string} hint
 * @property {() => HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement} create
 * @property {(text: string) => unknown} parse Never given empty text, which clears the field.
 * @property {(value: any) => string} [format]
 */

/** @type {Record<FieldType, Control>} */
const CONTROLS = {
  string: { hint: "Text.", create: () => element("input"), parse: String },
  "string-list": {
    hint: "One value on each line.",
    create: () => element("textarea", { rows: 3 }),
    parse: (text) =>
      text
        .split("\n")
        .map((line) => line.trim())
        .filter(Boolean),
    format: (value) => [value].flat().join("\n"),
  },
  number: {
    hint: "A number.",
    create: () => element("input", { type: "number", step: "any" }),
    parse: Number,
  },
  integer: {
    hint: "A whole number.",
    create: () => element("input", { type: "number", step: 1 }),
    parse: Number,
  },
  boolean: {
    hint: "True or false.",
    create: () => element("select", {}, ...["", "true", "false"].map((text) => new Option(text))),
    parse: (text) => text === "true",
  },
  date: {
    hint: "A date and a time, in UTC.",
    create: () => element("input", { type: "datetime-local", step: "any" }),
    parse: (text) => new Date(`${text}Z`).toJSON() ?? text,
    format: (value) => new Date(value).toJSON()?.replace("Z", "") ?? "",
  },
};

/**
 * @param {Field[]} declared
 * @param {(name: string, value: unknown) => void} save
 */
export function openEditor(declared, save) {
  // Changing the project is a move, which has a route of its own.
  const fields = declared.filter((field) => field.name !== "projectId");
  const chooser = typedPart("field", HTMLSelectElement);
  /** @type {Values} */
  let row = {};
  /** @type {ReturnType<Control["create"]>} */
  let input;
  let isTouched = false;

  const chosen = () => fields[chooser.selectedIndex];

  function showStoredValue() {
    const { name, type } = chosen();
    input.value = (CONTROLS[type].format ?? String)(row[name] ?? "");
  }

  function showControl() {
    const { create, hint } = CONTROLS[chosen().type];
    input = create();
    input.id = "value";
    input.setAttribute("aria-describedby", "value-hint");
    // From the first focus, since a half-typed date fires no input event.
    input.addEventListener("focus", () => (isTouched = true));
    input.addEventListener("input", () => (isTouched = true));
    isTouched = false;
    part("control").replaceChildren(input);
    fill("value-hint", `${hint} Leave it empty to clear the field.`);
    showStoredValue();
  }

  chooser.append(...fields.map((field) => new Option(field.name)));
  chooser.addEventListener("change", showControl);
  part("edit").addEventListener("submit", (event) => {
    event.preventDefault();
    if (fields.length === 0) return;
    const { name, type } = chosen();
    save(name, input.value === "" ? null : CONTROLS[type].parse(input.value));
  });
  if (fields.length > 0) showControl();
  else fill("value-hint", "This credential sees no field that can be edited.");

  return {
    /** @param {Values} latest A refresh never overwrites what is being typed. */
    show(latest) {
      row = latest;
      if (fields.length > 0 && !isTouched) showStoredValue();
    },
  };
}
