// One run: its goal, plots, steps and decisions.

import { read } from "./api.js";
import { figure, plot } from "./chart.js";
import { abort, answerForm, countdown, facts, notes, overtaken, pause, reason } from "./controls.js";
import { decisionList } from "./decisions.js";
import { focused, h } from "./dom.js";
import { compact, number, plural, spend } from "./format.js";
import { focusHeading, link, redraw } from "./page.js";
import { empty, heading, phaseBadge, shadowTag, when } from "./parts.js";
import { rowDrawer } from "./steps.js";
import { examine, stepTone } from "./story.js";

// A long run opens on its latest rows and its latest evidence, and shows other rows when asked.
const SHORT = 25;
const LATEST = 8;
const AROUND = 2;
const MORE = 100;
const MOST = 1000; // that pile up while the page stays open
const DECISIONS = 20;
const FLAGS = { hint: "hinted", block: "blocked", pause: "paused", abort: "paused" };

export function runView({ id = "" }) {
  let story, threshold, chosenId, seen, plots, list;
  let firstOpen = 0;
  let decisions = DECISIONS;
  const opened = new Set(); // rows before `firstOpen`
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
    if (told?.appends) firstOpen = Math.max(firstOpen, story.rows.length - MOST);
    if (!told || told.appends) return;
    firstOpen = story.rows.length > SHORT ? story.rows.length - LATEST : 0;
    opened.clear();
    open(chosen()?.evidence ?? []);
  }

  const chosen = () =>
    story.turns.findLast((turn) => (chosenId ? turn.decision.id === chosenId : turn.evidence.length));

  function change(how) {
    how();
    list = null;
    redraw();
  }

  /** List the rows that hold these steps, with their neighbours, and return them. */
  function open(indexes, before = AROUND) {
    return story.rows.filter((row, at) => {
      if (!row.indexes.some((index) => indexes.includes(index))) return false;
      for (let near = at - before; near <= at + AROUND; near++) opened.add(near);
      return true;
    });
  }

  /** Open whatever hides these steps, and go to the first. */
  function reveal(indexes, before) {
    change(() => open(indexes, before).forEach((row) => unfolded.add(row.indexes[0])));
    const first = document.getElementById(`step-${indexes[0]}`);
    first.scrollIntoView({ block: "center" });
    return first;
  }

  function choose(turn) {
    chosenId = turn.decision.id;
    reveal(turn.evidence);
  }

  function more(event) {
    const cards = event.target.closest("section").querySelector("ol").children;
    const known = cards.length;
    change(() => (decisions = Infinity));
    cards[known].focus();
  }

  function stepList() {
    if (!story.steps.length) {
      return h("p.foot", {}, story.run.spent[0] ? "This run's steps are not kept here any more." : "No steps yet.");
    }
    const toggle = (index) => change(() => unfolded.delete(index) || unfolded.add(index));
    const look = { evidence: new Set(chosen()?.evidence), unfolded, toggle };
    const drawRow = rowDrawer(story, look);
    const isOpen = (at) => at >= Math.min(firstOpen, story.rows.length - 1) || opened.has(at);
    let hidden = 0;
    const items = story.rows.map((row, at) => {
      hidden = isOpen(at) ? 0 : hidden + row.indexes.length;
      if (!hidden) return drawRow(row);
      const onclick = () => reveal([row.indexes[0]], MORE).focus({ preventScroll: true });
      return isOpen(at + 1) && h("li.foot", {}, h("button.small", { onclick }, plural(hidden, "earlier step")));
    });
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
      h("div.pause-head", {}, story.held ? [reason(story), countdown(story)] : overtaken(story.run, dismiss)),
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
      steps.length > 0 &&
        (plots ??= figures(story, threshold, (index) => reveal([index]).focus({ preventScroll: true }))),
      h("div.columns", {}, [
        h("section.card", {}, h("h2.title", {}, "Steps ", h("small", {}, kept)), (list ??= stepList())),
        h("section.card.side", {}, h("h2.title", {}, "Decisions ", h("small", {}, "latest first")), [
          decisionList(story, { latest: decisions, more, chosen: chosen(), choose }),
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
    return figure(
      title,
      ...summary(
        values.at(-1),
        values.reduce((a, b) => Math.max(a, b)),
      ),
      picture,
      [ends[0], options.legend, ends[1]],
    );
  };
  const tokens = (latest, peak) => [compact(latest), `tokens, latest · peak ${compact(peak)}`];
  const score = (latest) => [latest.toFixed(2), `latest · threshold ${threshold}`];
  const legend = ["progress", "repeat"].map((tone) => h("span.key", { class: tone }, tone));
  const drift = { shape: "dots", top: 1, level: threshold };
  return h("div.figures", {}, [
    chart("New information", "new_tokens", "No results reported", tokens, { legend }, stepTone),
    chart("Context size", "input_tokens", "The agent reports no input_tokens", tokens, { shape: "line" }),
    chart(
      "Drift from the goal",
      "drift",
      "Not scored in these steps",
      score,
      drift,
      (step) => step.drift >= threshold && "paused",
    ),
  ]);
}

function missing(id) {
  const advice = ["Nothing is known of ", h("code", {}, id), ". A run leaves the console a day after it ends; "];
  const card = empty("No such run", advice, h("code", {}, "rerail sql"), " searches the archive.");
  return [h("div.head", {}, heading("Run")), h("div.card", {}, card)];
}
