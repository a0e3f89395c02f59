// Draws the rows of a run's outline.

import { h } from "./dom.js";
import { compact, listed, moment, percent, plural, sum } from "./format.js";
import { stepTone } from "./story.js";

const PAST = { hint: "Hinted", block: "Blocked", pause: "Paused", abort: "Aborted", resume: "Resumed" };
const LABELS = { ...PAST, unblock: "Unblocked", alert: "Alert" };

export const actionBadge = ({ action, decision }) =>
  h(
    "span.badge",
    { class: [(PAST[action] ?? action).toLowerCase(), decision.would && "pretended"] },
    decision.would ? `Would ${action}` : (LABELS[action] ?? action),
  );

/** Returns a function of a row. `evidence` and `unfolded` are sets of indexes, and a cycle is known by its first. */
export function rowDrawer(story, { evidence, unfolded, toggle }) {
  const turnsAt = Map.groupBy(story.turns, (turn) => turn.index);
  const markers = (indexes) => {
    const turns = indexes.flatMap((index) => turnsAt.get(index) ?? []);
    const alike = Map.groupBy(turns, ({ action, decision }) => `${action} ${decision.by ?? decision.detector}`);
    return Array.from(alike.values(), marker);
  };
  const line = (index) => step(story.steps[index], index, evidence.has(index));

  function cycle({ indexes, period }) {
    const members = indexes.map((index) => story.steps[index]);
    const open = unfolded.has(indexes[0]);
    const later = members.slice(period).flatMap((each) => each.new_tokens ?? []);
    const cited = indexes.filter((index) => evidence.has(index));
    const round = cited.length ? Math.floor(indexes.indexOf(cited[0]) / period) : 0; // the one shown when folded
    const what = period > 1 ? `Cycle of ${period} steps` : members[0].blocked_by ? "Refused call" : "Repeated step";
    return h(
      "div.cycle",
      {},
      h("button.cycle-head", { "aria-expanded": open, onclick: () => toggle(indexes[0]) }, [
        h("strong", {}, `${what} × ${Math.floor(indexes.length / period)}`),
        h("span", {}, `steps ${members[0].step}–${members.at(-1).step}`),
        later.length > 0 && h("span", {}, `repeats added ${plural(sum(later), "new token")}`),
        cited.length > 0 && h("span.cited", {}, `${cited.length} in evidence`),
      ]),
      open
        ? indexes.map((index) => [line(index), markers([index])])
        : [indexes.slice(round * period, (round + 1) * period).map(line), markers(indexes)],
    );
  }

  return (row) =>
    h("li", { key: row.indexes[0], class: row.depth > 0 && "child", style: { "--depth": row.depth } }, [
      row.period ? cycle(row) : [line(row.indexes[0]), markers(row.indexes)],
    ]);
}

function step(entry, index, lit) {
  const name = entry.tool ?? (entry.type === "message" ? (entry.role ?? "message") : entry.type.replace("_", " "));
  const failed = entry.is_error || entry.type === "error";
  return h(
    "div.step",
    { id: `step-${index}`, tabindex: -1, class: lit && "evidence" },
    h("span.number", { title: moment(entry.at) }, entry.step, lit && h("span.unseen", {}, " (evidence)")),
    h("div.said", {}, [
      entry.tool && entry.content && h("div.aside", {}, h("bdi", {}, entry.content)),
      h("div", {}, [
        entry.actor && h("bdi.tag", {}, entry.actor),
        h("bdi", { class: entry.tool ? "tool" : ["kind", failed && "failed"] }, name),
        entry.to && h("bdi.kind", {}, `→ ${entry.to}`),
        entry.args != null && h("bdi.args", {}, entry.args),
        !entry.tool && entry.content && h("bdi", {}, entry.content),
      ]),
      entry.result != null && h("div.result", { class: failed && "failed" }, h("bdi", {}, entry.result || "(empty)")),
    ]),
    h("div.notes", {}, [
      entry.blocked_by && h("span.repeat", {}, "refused"),
      failed && entry.tool && h("span.failed", {}, "error"),
      entry.repeat_of != null && h("span.repeat", {}, `repeats step ${entry.repeat_of}`),
      entry.new_tokens != null && h("span", { class: stepTone(entry) }, `+${compact(entry.new_tokens)} new`),
      entry.carried != null && h("span", {}, `${percent(entry.carried)} passed on`),
    ]),
  );
}

function marker(turns) {
  const [turn] = turns;
  const { decision } = turn;
  const at = listed(turns.map((each) => each.decision.step));
  const by = decision.by ?? (turn.finding && decision.detector);
  return h("div.marker", { key: decision.id }, actionBadge(turn), `at ${at}`, by && ` by ${by}`);
}
