// One run: its goal, plots, steps and decisions.

import { read } from "./api.js";
import { figure, plot } from "./chart.js";
import { abort, answerForm, countdown, facts, notes, overtaken, pause, reason } from "./controls.js";
import { decisionList } from "./decisions.js";
import { focused, h } from "./dom.js";
import { compact, number, spend, sum } from "./format.js";
import { focusHeading, link, redraw } from "./page.js";
import { empty, heading, phaseBadge, shadowTag, when } from "./parts.js";
import { stepRows } from "./steps.js";
import { examine, stepTone } from "./story.js";

const PAGE = 100; // rows. A long run shows its last ones, and others when asked
const FLAGS = { hint: "hinted", block: "blocked", pause: "paused", abort: "paused" };

export function runView({ id = "" }) {
  let story, threshold, chosenId, seen, plots, list;
  let firstOpen = 0;
  const pages = new Set();
  const unfolded = new Set();

  const load = () =>
    read("run", { run_id: id || " ", after: story?.cursor }).catch((error) => {
      if (error.status !== 404) throw error;
    });

  function show(answer) {
    const text = JSON.stringify(answer?.story.appends && answer);
    if (answer?.story.appends && text === seen) return;
    const [before, told] = [story, answer?.story];
    [seen, threshold, plots, list] = [text, answer?.drift_threshold, null, null];
    story = told && examine({ ...told, steps: told.appends ? before.steps.concat(told.steps) : told.steps });
    if (told && !told.appends) firstOpen = Math.floor(Math.max(story.rows.length - PAGE / 2, 0) / PAGE);
  }

  const chosen = () => story.turns.findLast((turn) => (chosenId ? turn.decision.id === chosenId : turn.evidence.length));

  function change(how) {
    how();
    list = null;
    redraw();
  }

  /** Open whatever hides these steps, and go to the first. */
  function reveal(indexes) {
    change(() => {
      for (const [at, row] of story.rows.entries()) {
        if (!row.indexes.some((index) => indexes.includes(index))) continue;
        pages.add(Math.floor(at / PAGE));
        unfolded.add(row.indexes[0]);
      }
    });
    const first = document.getElementById(`step-${indexes[0]}`);
    first.scrollIntoView({ block: "center" });
    return first;
  }

  function choose(turn) {
    chosenId = turn.decision.id;
    reveal(turn.evidence);
  }

  function stepList() {
    if (!story.steps.length) {
      return h("p.foot", {}, story.run.spent[0] ? "This run's steps are not kept here any more." : "No steps yet.");
    }
    const toggle = (index) => change(() => unfolded.delete(index) || unfolded.add(index));
    const look = { evidence: new Set(chosen()?.evidence), unfolded, toggle };
    const isOpen = (page) => page >= firstOpen || pages.has(page);
    const items = [];
    for (let page = 0, hidden = 0; page * PAGE < story.rows.length; page++) {
      const rows = story.rows.slice(page * PAGE, (page + 1) * PAGE);
      hidden = isOpen(page) ? 0 : hidden + sum(rows.map((row) => row.indexes.length));
      const onclick = () => reveal(rows.at(-1).indexes.slice(0, 1)).focus({ preventScroll: true });
      if (isOpen(page)) items.push(...stepRows(story, rows, look));
      else if (isOpen(page + 1)) {
        items.push(h("li.foot", { key: `gap ${page}` }, h("button", { onclick }, `Show earlier steps (${number(hidden)})`)));
      }
    }
    return h("ol.steps", {}, items);
  }

  function panel() {
    const dismiss = () => {
      notes.delete(id);
      focusHeading();
      redraw();
    };
    return h(
      "section.card.pause",
      { "data-run": id, "aria-label": "Pause", class: !story.held && "over" },
      h("div.pause-head", {}, story.held ? [reason(story), countdown(story)] : overtaken(dismiss)),
      h("div.pause-body", {}, facts(story), answerForm(story)),
    );
  }

  function draw() {
    if (!story) return missing(id);
    const { run, steps, held } = story;
    const dropped = run.spent[0] - steps.length;
    const kept = dropped > 0 && steps.length > 0 && `the last ${number(steps.length)} of ${number(run.spent[0])}`;
    return [
      header(run, held),
      (held || Boolean(notes.get(id)) || focused("run") === id) && panel(),
      steps.length > 0 && (plots ??= figures(story, threshold, (index) => reveal([index]).focus({ preventScroll: true }))),
      h("div.columns", {}, [
        h("section.card", {}, h("h2.title", {}, "Steps ", h("small", {}, kept)), (list ??= stepList())),
        h("section.card.side", {}, h("h2.title", {}, "Decisions ", h("small", {}, "latest first")), [
          decisionList(story, chosen(), choose),
        ]),
      ]),
    ];
  }

  return { load, show, draw, title: () => `Run ${id}` };
}

function header(run, held) {
  const open = run.phase !== "ended" && (run.phase !== "aborted" || run.shadow);
  return h("div.head.run-head", {}, [
    h("div", {}, [
      heading(run.goal ?? run.run_id),
      h("p.meta", {}, [
        phaseBadge(run, held),
        shadowTag(run),
        run.agent && h("a", { href: link("", { agent: run.agent }) }, h("bdi", {}, run.agent)),
        h("span.id", {}, run.run_id),
        h("span", {}, spend(run.spent)),
        h("span", {}, "started ", when(run.started)),
        h("span", {}, "last event ", when(run.updated)),
      ]),
    ]),
    open &&
      !held &&
      h("div.buttons", {}, [
        h("button", { onclick: () => pause(run) }, "Pause…"),
        h("button.risky", { onclick: () => abort(run) }, "Abort…"),
      ]),
  ]);
}

function figures({ steps, turns }, threshold, pick) {
  const flagged = turns.filter((turn) => turn.index != null && FLAGS[turn.action]);
  const flags = flagged.map((turn) => ({ index: turn.index, tone: FLAGS[turn.action] }));
  const ends = [`step ${steps[0].step}`, `step ${steps.at(-1).step}`];
  const chart = (title, field, absent, summary, options, tone = () => null) => {
    const values = steps.flatMap((step) => step[field] ?? []);
    if (!values.length) return figure(title, "–", "", h("p.plot.absent", {}, absent), ends);
    const describe = (index) => `Step ${steps[index].step}: ${number(steps[index][field])}`;
    const points = steps.map((step) => ({ value: step[field], tone: tone(step) }));
    const picture = plot(`${title}, by step`, points, { flags, describe, pick, ...options });
    return figure(title, ...summary(values.at(-1), values.reduce((a, b) => Math.max(a, b))), picture, ends);
  };
  const tokens = (latest, peak) => [compact(latest), `tokens · peak ${compact(peak)}`];
  const score = (latest) => [latest.toFixed(2), `off topic from ${threshold}`];
  const drift = { shape: "dots", top: 1, level: threshold };
  return h("div.figures", {}, [
    chart("New information", "new_tokens", "No results reported", tokens, {}, stepTone),
    chart("Context size", "input_tokens", "The agent reports no input_tokens", tokens, { shape: "line" }),
    chart("Drift from the goal", "drift", "Not scored in these steps", score, drift, (step) => step.drift >= threshold && "paused"),
  ]);
}

function missing(id) {
  const advice = ["Nothing is known of ", h("code", {}, id), ". A run leaves the console a day after it ends; "];
  const card = empty("No such run", advice, h("code", {}, "rerail sql"), " searches the archive.");
  return [h("div.head", {}, heading("Run")), h("div.card", {}, card)];
}
