// The fleet: every open run, the most stuck first, under the totals of the last hours.

import { read } from "./api.js";
import { figure, plot } from "./chart.js";
import { focused, h } from "./dom.js";
import { capital, compact, hour, number, plural, spend, sum, timeLeft } from "./format.js";
import { filter, link } from "./page.js";
import { empty, heading, named, periodSelect, phaseBadge, select, shadowTag, when } from "./parts.js";

const OPEN = ["paused", "blocked", "hinted", "aborted", "running"];
const FIRST = 50; // rows
const MOST = 1000;

let opened; // the run last opened from the list, to which the focus returns

export function fleetView(params) {
  let data;
  let runs = [];
  const set = (name) => (value) => filter(params, { [name]: value });

  /** The server lists runs by their latest step, which would shuffle the rows at every update. */
  function show(answer) {
    const kept = runs.find((run) => run.run_id === focused("run"));
    data = answer;
    runs = [...data.page.runs];
    if (kept && !runs.some((run) => run.run_id === kept.run_id)) runs.push({ ...kept, gone: true });
    if (params.phase === "ended") return;
    const rank = (run) => OPEN.indexOf(run.phase);
    runs.sort((a, b) => rank(a) - rank(b) || b.started - a.started || (a.run_id < b.run_id ? -1 : 1));
  }

  function toolbar() {
    const { counts } = data.page;
    const tab = (phase, label, count) =>
      h("button", { "aria-pressed": (params.phase ?? "") === phase, onclick: () => set("phase")(phase) }, [
        label,
        " ",
        h("span.tally", { class: count > 0 && phase }, number(count)),
      ]);
    const open = (event) => {
      event.preventDefault();
      location.hash = link("run", { id: event.target.elements.run.value.trim() });
    };
    return h(
      "div.toolbar",
      {},
      h("div.tabs", { role: "group", "aria-label": "State" }, [
        tab("", "Open", sum(OPEN.map((phase) => counts[phase]))),
        [...OPEN, "ended"].map((phase) => tab(phase, capital(phase), counts[phase])),
      ]),
      h("div.filters", {}, [
        select("Agent", params.agent ?? "", [["", "All agents"], ...named(data.agents)], set("agent")),
        select("Detector", params.detector ?? "", [["", "All detectors"], ...named(data.detectors)], set("detector")),
        h("form", { onsubmit: open }, [
          h("input", { name: "run", required: true, placeholder: "Open a run by id", "aria-label": "Run id" }),
        ]),
      ]),
    );
  }

  function nothing() {
    const clear = () => filter(params, { phase: "", agent: "", detector: "" });
    if (params.phase || params.agent || params.detector) {
      return empty("No run matches", h("button", { onclick: clear }, "Clear the filters"));
    }
    if (data.page.counts.ended) {
      return empty("No run is open", h("button", { onclick: () => set("phase")("ended") }, "Show the runs that ended"));
    }
    const code = (text) => h("code", {}, text);
    const steps = code(new URL("v1/steps", location.href).href);
    const advice = ["Wrap an agent in ", code("rerail.run(goal)"), ", or post its steps to ", steps, ". "];
    return empty("No runs yet", advice, "If you do and none appears, check that a worker is running.");
  }

  function footer() {
    const limit = Number(params.limit ?? FIRST);
    const more = limit < MOST && h("button", { onclick: () => set("limit")(Math.min(4 * limit, MOST)) }, "Show more");
    return h("p.foot", {}, `The first ${plural(data.page.runs.length, "run")}. Filters search the rest too. `, more);
  }

  const draw = () => [
    h("div.head", {}, heading("Fleet"), periodSelect(params.hours, set("hours"))),
    totals(data.hours, params.detector),
    h("section.card", { "aria-label": "Runs" }, [
      toolbar(),
      runs.length ? table(runs, new Set(data.held)) : nothing(),
      data.page.more && footer(),
    ]),
  ];

  function arrive() {
    if (opened) document.querySelector(`[data-run="${CSS.escape(opened)}"] a`)?.focus();
    opened = null;
  }

  return { load: () => read("fleet", { limit: FIRST, ...params }), show, draw, arrive, title: () => "Fleet" };
}

function totals(hours, detector) {
  const ends = [`${hours.length > 48 ? plural(Math.round(hours.length / 24), "day") : `${hours.length} h`} ago`, "now"];
  const chart = (title, unit, tone, measure, detail) => {
    const values = hours.map(measure);
    const describe = (index) => `${hour(hours[index].start)}: ${plural(values[index], unit)}`;
    const picture = plot(
      `${title}, by hour`,
      values.map((value) => ({ value, tone })),
      { describe },
    );
    return figure(title, compact(sum(values)), detail, picture, ends);
  };
  const found = (each) => (detector ? (each.findings[detector] ?? 0) : sum(Object.values(each.findings)));
  const [steps, tokens, cost] = [0, 1, 2].map((part) => sum(hours.map((each) => each.spent_stuck[part])));
  const stuck = tokens ? `tokens · ${spend([steps, 0, cost])}` : `steps${cost ? ` · cost ${compact(cost)}` : ""}`;
  return h("div.figures.totals", {}, [
    chart("Findings", "finding", "blocked", found, detector ? `by ${detector}` : "by all detectors"),
    chart(
      "Spent after getting stuck",
      tokens ? "token" : "step",
      "paused",
      (each) => each.spent_stuck[+!!tokens],
      stuck,
    ),
    chart("Steps judged", "step", "plain", (each) => each.steps, "in all runs"),
  ]);
}

function table(runs, held) {
  const titles = ["State", "Run", "Agent", "Last finding", "Steps", "Tokens", "Since flagged", "Last event"];
  const head = h(
    "thead",
    {},
    h(
      "tr",
      {},
      titles.map((title) => h("th", { scope: "col" }, title)),
    ),
  );
  return h(
    "table.runs",
    {},
    head,
    h(
      "tbody",
      { onkeydown: walk },
      runs.map((run) => row(run, held.has(run.run_id))),
    ),
  );
}

function row(run, held) {
  const [steps, tokens] = run.spent;
  const stuck = run.spent_stuck;
  const onclick = () => void (opened = run.run_id);
  return h(
    "tr",
    {
      key: run.run_id,
      "data-run": run.run_id,
      class: [run.gone && "gone", held && "held", run.phase === "running" && "calm"],
    },
    h("td", {}, phaseBadge(run, held), held && h("span.left", { title: "Time left" }, timeLeft(run.paused_until))),
    h("td", {}, [
      h("a", { href: link("run", { id: run.run_id }), title: run.goal, onclick }, h("bdi", {}, run.goal ?? run.run_id)),
      run.goal && h("small.id", {}, run.run_id),
    ]),
    h("td", {}, shadowTag(run), h("bdi", { title: run.agent }, run.agent)),
    h(
      "td",
      {},
      run.detector && h("code", {}, run.detector),
      run.onset != null && h("small", {}, `onset at step ${run.onset}`),
    ),
    h("td", {}, number(steps)),
    h("td", {}, tokens > 0 && compact(tokens)),
    h("td", {}, stuck && [plural(stuck[0], "step"), stuck[1] > 0 && h("small", {}, `${compact(stuck[1])} tokens`)]),
    h("td", {}, when(run.updated)),
  );
}

function walk(event) {
  const side = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const next = side && event.target.closest("tr")[side];
  if (!next) return;
  event.preventDefault();
  next.querySelector("a").focus();
}
