// One setting as an input: to text, back from text, and on the page.

import { h } from "./dom.js";
import { prose } from "./parts.js";

const isNames = (field) => field.items?.type === "string";
const isNumber = (field) => ["integer", "number"].includes(field.type);

export function toText(field, value) {
  if (isNames(field)) return value.join("\n");
  return field.type === "array" ? JSON.stringify(value) : String(value);
}

/** Throws a SyntaxError if it is no value at all. Whether the value is allowed is for the server to say. */
export function fromText(field, text) {
  if (isNames(field))
    return text
      .split("\n")
      .map((name) => name.trim())
      .filter(Boolean);
  if (field.enum) return text;
  if (isNumber(field) && !text) throw new SyntaxError("a number is needed");
  return isNumber(field) ? Number(text) : JSON.parse(text.trim() || "[]");
}

/** `draft` is the text typed, null for a reset to `field.base`, or undefined. `edit` takes the same. */
export function fieldRow(field, draft, edit) {
  const name = field.path.join(".");
  const base = toText(field, field.base);
  const text = draft === undefined ? toText(field, field.value) : (draft ?? base);
  const common = { id: name, "aria-label": name, "aria-describedby": `${name}-help` };
  const reset = () => {
    document.getElementById(name).focus();
    edit(field.set ? null : undefined);
  };
  const differs = draft !== null && (field.set || text !== base);
  return h(
    "div.setting",
    { key: name, class: [draft !== undefined && "edited", field.type === "array" && "wide"] },
    h("div", {}, [
      h("label", { for: name }, field.path.at(-1)),
      h("small", { id: `${name}-help` }, prose(field.description), range(field)),
    ]),
    h("div.control", {}, [
      differs &&
        h("button.reset", { type: "button", onclick: reset }, field.type === "array" ? "Reset" : `Reset to ${base}`),
      input(field, text, common, edit),
    ]),
  );
}

function input(field, text, common, edit) {
  const typed = { ...common, value: text, oninput: (event) => edit(event.target.value) };
  if (field.type === "boolean") {
    const onchange = (event) => edit(String(event.target.checked));
    return h("input", { ...common, type: "checkbox", checked: text === "true", onchange });
  }
  if (field.enum)
    return h(
      "select",
      typed,
      field.enum.map((choice) => h("option", { value: choice }, choice)),
    );
  if (isNumber(field)) {
    const bounds = { min: field.minimum ?? field.exclusiveMinimum, max: field.maximum };
    return h("input", {
      ...typed,
      ...bounds,
      type: "number",
      required: true,
      step: field.type === "integer" ? 1 : "any",
    });
  }
  return h("textarea", { ...typed, rows: 1, spellcheck: "false", placeholder: isNames(field) ? "One a line" : "JSON" });
}

function range({ minimum, maximum }) {
  return minimum != null && maximum <= 1000 && h("span.range", {}, ` (${minimum}–${maximum})`);
}
