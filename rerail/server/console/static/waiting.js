// The paused runs, each with enough of its story to answer it without leaving the page.

import { read } from "./api.js";
import { answerForm, countdown, facts, notes, overtaken, reason } from "./controls.js";
import { focused, h } from "./dom.js";
import { plural } from "./format.js";
import { focusHeading, link, redraw } from "./page.js";
import { empty, heading } from "./parts.js";
import { rowDrawer } from "./steps.js";
import { examine } from "./story.js";

const LINES = 4; // of the latest steps, with a folded cycle counted as its heading and one round

export function waitingView() {
  let stories = [];
  let more = 0;
  const unfolded = new Map();

  /** Cards keep their places, and one that is being answered stays even when its pause has ended. */
  function show(answer) {
    const fresh = new Map(answer.stories.map((story) => [story.run.run_id, examine(story)]));
    const inUse = ({ run }) => notes.get(run.run_id) || focused("run") === run.run_id;
    const staying = stories.filter((story) => fresh.has(story.run.run_id) || inUse(story));
    const kept = staying.map((story) => [story.run.run_id, { ...story, held: answer.held.includes(story.run.run_id) }]);
    stories = [...new Map([...kept, ...fresh]).values()];
    more = answer.held.length - stories.filter((story) => story.held).length;
  }

  function card(story) {
    const { run } = story;
    const open = unfolded.get(run.run_id) ?? unfolded.set(run.run_id, new Set()).get(run.run_id);
    const toggle = (index) => {
      if (!open.delete(index)) open.add(index);
      redraw();
    };
    const dismiss = () => {
      notes.delete(run.run_id);
      stories = stories.filter((other) => other !== story);
      focusHeading();
      redraw();
    };
    const title = h("a", { href: link("run", { id: run.run_id }) }, h("bdi", {}, run.goal ?? run.run_id));
    return h(
      "article.card.pause",
      { key: run.run_id, "data-run": run.run_id, class: !story.held && "over" },
      h("div.pause-head", {}, [
        h(
          "div",
          {},
          h("h2", {}, title),
          h("p.meta", {}, run.agent && h("bdi", {}, run.agent), h("span.id", {}, run.run_id)),
        ),
        story.held && countdown(story),
      ]),
      h("div.pause-body", {}, [
        h("div.decide", {}, story.held ? reason(story) : overtaken(run, dismiss), facts(story), answerForm(story)),
        story.steps.length > 0 &&
          h("ol.steps", { "aria-label": "Latest steps" }, [
            latest(story.rows).map(rowDrawer(story, { evidence: new Set(), unfolded: open, toggle })),
          ]),
      ]),
    );
  }

  const advice = "A run that stays stuck after a hint and a block is paused, and appears here until someone answers.";
  const draw = () => [
    h("div.head", {}, heading("Waiting for you")),
    stories.length ? stories.map(card) : h("div.card", {}, empty("Nothing is waiting", advice)),
    more > 0 && h("p.foot", {}, h("a", { href: link("", { phase: "paused" }) }, plural(more, "more paused run"))),
  ];

  return { load: () => read("waiting"), show, draw, title: () => "Waiting for you" };
}

function latest(rows) {
  let [first, lines] = [rows.length, 0];
  while (first > 0 && lines < LINES) lines += rows[--first].period + 1;
  return rows.slice(first);
}
