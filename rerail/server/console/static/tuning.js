// The live settings: edit, apply, and roll back.

import { act, failure, read, request } from "./api.js";
import { h } from "./dom.js";
import { fieldRow, fromText, toText } from "./fields.js";
import { plain, plural } from "./format.js";
import { ask, filter, focusHeading, redraw } from "./page.js";
import { heading, named, prose, select, when } from "./parts.js";

/** Edits not yet applied, by their full path. They outlast updates and changes of view. */
const drafts = new Map();
let note = "";

export function tuningView(params) {
  let data, problem;
  let search = "";

  const load = async () => {
    const { agent } = params;
    return { ...(await read("tuning", { agent })), agent };
  };

  function row(field) {
    const path = data.agent ? ["agents", data.agent, ...field.path] : field.path;
    const key = JSON.stringify(path);
    const edit = (text) => {
      if (text === undefined || text === toText(field, field.value)) drafts.delete(key);
      else drafts.set(key, { path, field, text });
      problem = null;
      redraw();
    };
    return fieldRow(field, drafts.get(key)?.text, edit);
  }

  function group({ path, description, fields }) {
    const name = path.join(".") || "general";
    const matches = (field) => `${name} ${field.path.join(".")} ${field.description}`.toLowerCase().includes(search);
    const rows = fields.filter(matches).map(row);
    const about = h("div.about", {}, h("h2", {}, name), h("p.muted", {}, path.length > 0 && prose(description)));
    return rows.length > 0 && h("section.group", { key: name, id: `group-${name}` }, about, h("div", {}, rows));
  }

  function finish() {
    drafts.clear();
    [note, problem] = ["", null];
    focusHeading();
    redraw();
  }

  async function apply(event) {
    event.preventDefault();
    const changes = Object.create(null);
    for (const { path, field, text } of drafts.values()) {
      const table = path.slice(0, -1).reduce((outer, name) => (outer[name] ??= Object.create(null)), changes);
      try {
        table[path.at(-1)] = text === null ? null : fromText(field, text);
      } catch (error) {
        problem = `${path.join(".")}: ${error.message}`;
        return redraw();
      }
    }
    const patch = async (by) => {
      await request("PATCH", "v1/settings", { by, note }, changes);
      data = await load();
    };
    if (drafts.size && (await act(patch, "Settings applied.", (error) => (problem = failure(error))))) finish();
  }

  function bar() {
    const names = Array.from(drafts.values(), ({ path }) => path.join(".")).join(", ");
    const why = { "aria-label": "Reason", placeholder: "Why? (optional)", maxlength: 1000, value: note };
    return h("div.apply", {}, [
      h("p", {}, h("strong", {}, plural(drafts.size, "change")), h("small", {}, names)),
      h("input", { ...why, oninput: (event) => (note = event.target.value) }),
      h(
        "div.buttons",
        {},
        h("button", { type: "button", onclick: finish }, "Discard"),
        h("button.primary", {}, "Apply"),
      ),
      h("p.problem", { role: "alert" }, problem),
    ]);
  }

  function draw() {
    const groups = data.groups.map(group);
    const scopes = [["", "For all agents"], ...named(data.agents).map(([name]) => [name, `Only for ${name}`])];
    const oninput = (event) => {
      search = event.target.value.trim().toLowerCase();
      redraw();
    };
    return [
      h("div.head", {}, heading("Tuning"), [
        h("div.filters", {}, [
          select("Applies to", params.agent ?? "", scopes, (agent) => filter(params, { agent, at: "" })),
          h("input", { type: "search", placeholder: "Find a setting", "aria-label": "Find a setting", oninput }),
        ]),
      ]),
      h("div.columns", {}, [
        h("form.card.settings", { onsubmit: apply }, [
          groups.some(Boolean) ? groups : h("p.foot", {}, "No setting matches."),
          drafts.size > 0 && bar(),
        ]),
        h("section.card.side", {}, h("h2.title", {}, "History"), versions(data)),
      ]),
    ];
  }

  const arrive = () => document.getElementById(`group-${params.at}`)?.querySelector("input, select").focus();
  return { load, show: (answer) => (data = answer), draw, arrive, title: () => "Tuning" };
}

function versions({ versions, version: current }) {
  const value = (given) => (given == null ? "default" : plain(given));
  const change = ({ name, before, after }) =>
    h("p.change", {}, h("code", {}, name), " ", h("span.muted", {}, value(before), " → "), h("b", {}, value(after)));
  const item = ({ version, by, at, note, changes = [] }) =>
    h("li", { key: version }, [
      h("div.decision-head", {}, [
        h("strong", {}, `Version ${version}`),
        version === current
          ? h("span.badge.completed", {}, "In force")
          : h(
              "button.small",
              { onclick: () => rollBack(version), "aria-label": `Roll back to version ${version}` },
              "Roll back",
            ),
        h("span.muted", {}, by ? [h("bdi", {}, by), " · ", when(at)] : "the defaults"),
      ]),
      note && h("p.message", { dir: "auto" }, note),
      changes.map(change),
    ]);
  return h("ol.decisions", {}, [...versions, { version: 0 }].map(item));
}

async function rollBack(version) {
  const effect = h("p.muted", {}, "Its settings take effect at once, for all agents, as a new version.");
  if (!(await ask(`Roll back to version ${version}?`, effect, "Roll back"))) return;
  await act((by) => request("POST", "v1/settings/rollback", {}, { version, by }), `Rolled back to version ${version}.`);
}
