// Small pieces that several views share.

import { h } from "./dom.js";
import { ago, capital, moment } from "./format.js";

const WOULD = { hinted: "Would hint", blocked: "Would block", paused: "Would pause", aborted: "Would abort" };

export function phaseBadge(run, held) {
  const pretended = run.shadow && !held && WOULD[run.phase];
  const state = run.phase === "ended" ? (run.status ?? "ended") : run.phase;
  return h("span.badge", { class: [state, pretended && "pretended"] }, pretended || capital(state));
}

export const shadowTag = (run) => run.shadow && h("span.tag.shadow", { title: "Nothing is sent to it" }, "shadow");
export const when = (at) => at != null && h("time", { title: moment(at) }, ago(at));
export const heading = (text) => h("h1", { tabindex: -1, dir: "auto", class: text.length > 100 && "long" }, text);
export const empty = (title, ...advice) => h("div.empty", {}, h("h2", {}, title), h("p", {}, advice));

/** `choices` are [value, label] pairs. */
export function select(label, value, choices, change) {
  const all = choices.some(([each]) => each === value) ? choices : [...choices, [value, value]];
  const options = all.map(([each, text]) => h("option", { key: each, value: each }, text));
  return h("select", { "aria-label": label, value, onchange: (event) => change(event.target.value) }, options);
}

export const named = (names) => names.map((name) => [name, name]);

export function periodSelect(hours, change) {
  const periods = [
    ["", "Last 24 hours"],
    ["168", "Last 7 days"],
    ["720", "Last 30 days"],
  ];
  return select("Period", hours ?? "", periods, change);
}

/** Text in which `backticks` set off names. */
export const prose = (text = "") => text.split("`").map((part, index) => (index % 2 ? h("code", {}, part) : part));
