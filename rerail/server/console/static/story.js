// What the page works out from a run's steps and decisions.

import { finder, outline } from "./outline.js";

const RELIEFS = ["unblock", "resume"];

/** Adds the outline, and to each turn its `action`, the `index` of its step and the indexes of its `evidence`. */
export function examine(story) {
  const { steps } = story;
  const find = finder(steps);
  const turns = story.turns.map((turn) => {
    const { decision } = turn;
    const action = decision.would ?? decision.action;
    const index = find(decision.step, (other) => steps[other].at <= decision.ts);
    const cited = (decision.evidence?.steps ?? []).map((number) => find(number, (other) => other <= index));
    const finding = Boolean(decision.detector) && !RELIEFS.includes(action);
    return { ...turn, action, index, finding, evidence: cited.filter((other) => other != null) };
  });
  return { ...story, turns, rows: outline(steps) };
}

export const lastPause = (story) => story.turns.findLast((turn) => turn.action === "pause")?.decision;

/** The last step that got anywhere, those since, and how many of those were repeats or refused. */
export function sinceProgress({ steps, rows }) {
  const last = steps.findLastIndex((step) => step.progress);
  const folded = new Set(rows.flatMap(({ indexes, period }) => (period ? indexes.slice(period) : [])));
  const again = (step, index) => index > last && (folded.has(index) || step.repeat_of != null || step.blocked_by);
  return { last: steps[last], idle: steps.slice(last + 1), repeats: steps.filter(again).length };
}

export const stepTone = (step) => (step.progress ? "progress" : step.repeat_of != null ? "repeat" : "neutral");
export const words = (decision) => (decision.message ?? "").replace(/^\[rerail\] /, "");
