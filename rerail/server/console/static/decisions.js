// A run's decisions: what was measured, what came of each, and what operators made of it.

import { act, request } from "./api.js";
import { h } from "./dom.js";
import { listed, number, plain, plural, span } from "./format.js";
import { when } from "./parts.js";
import { actionBadge } from "./steps.js";
import { words } from "./story.js";

/** The `latest` so many, and a button that calls `more` if there are others. */
export function decisionList(story, { latest, more, chosen, choose }) {
  if (!story.turns.length) return h("p.foot", {}, "rerail has found nothing wrong in this run.");
  const cards = story.turns
    .slice(-latest)
    .reverse()
    .map((turn) => card(turn, turn === chosen, choose));
  const hidden = story.turns.length - cards.length;
  return [
    h("ol.decisions", {}, cards),
    hidden > 0
      ? h("p.foot", {}, h("button.small", { onclick: more }, plural(hidden, "earlier decision")))
      : story.earlier_turns > 0 && h("p.foot", {}, `${number(story.earlier_turns)} earlier ones are left out.`),
  ];
}

function card(turn, chosen, choose) {
  const { decision } = turn;
  const { steps = [], ...measured } = decision.evidence ?? {};
  const value = ([name, given]) =>
    given != null && h("span", {}, `${name.replaceAll("_", " ")} `, h("b", {}, plain(given)));
  return h(
    "li",
    { key: decision.id, tabindex: -1, class: chosen && "chosen" },
    h("div.decision-head", {}, [
      actionBadge(turn),
      decision.by ? h("strong", {}, `by ${decision.by}`) : turn.finding && h("code", {}, decision.detector),
      decision.actor && h("bdi.tag", {}, decision.actor),
      h("span.muted", {}, `step ${decision.step} · `, when(decision.ts)),
    ]),
    turn.action !== "unblock" && [
      h("p.message", { dir: "auto" }, words(decision)),
      h("p.measured", {}, Object.entries(measured).map(value)),
      h("p.outcome", {}, outcome(turn)),
    ],
    turn.finding &&
      h("div.judge", {}, [
        turn.evidence.length > 0
          ? h("button.small", { "aria-pressed": chosen, onclick: () => choose(turn) }, `Evidence: ${listed(steps)}`)
          : steps.length > 0 && h("small", {}, `Evidence: ${listed(steps)} (not kept)`),
        marking(turn),
      ]),
    turn.marks.length > 0 && h("p.marked", {}, turn.marks.slice(-3).map(record)),
  );
}

function outcome({ decision, outcome, refusals }) {
  const say = (tone, text) => h("span", { class: tone }, text);
  if (decision.action === "alert") return say("open", decision.would ? "Not sent: shadow mode" : "For people only");
  const delay = outcome?.applied_at - decision.ts;
  return [
    outcome?.applied_at
      ? say("yes", delay < 2 ? "Applied" : `Applied after ${span(delay)}`)
      : say("open", "Not acknowledged"),
    outcome?.progress === true && say("yes", `Progress at step ${outcome.progress_step}`),
    outcome?.progress === false && say("no", "No progress followed"),
    refusals > 0 && say("open", `${plural(refusals, "call")} refused`),
  ];
}

function marking({ decision, marks }) {
  const button = (right, label) => {
    const pressed = marks.at(-1)?.right === right;
    const verdict = { run_id: decision.run_id, decision_id: decision.id, right: pressed ? null : right };
    const post = (by) => request("POST", "console/api/mark", {}, { ...verdict, by });
    const onclick = () => act(post, pressed ? "Mark withdrawn." : `Marked ${label.toLowerCase()}.`);
    return h("button.small", { class: label.toLowerCase(), "aria-pressed": pressed, onclick }, label);
  };
  const group = {
    role: "group",
    "aria-label": "Was this finding right?",
    title: "rerail tune learns from these marks",
  };
  return h("span.verdict", group, button(true, "Right"), button(false, "Wrong"));
}

function record({ right, by, at }) {
  const what = right == null ? "Mark withdrawn" : `Marked ${right ? "right" : "wrong"}`;
  return h("small", {}, `${what} by ${by}, `, when(at));
}
