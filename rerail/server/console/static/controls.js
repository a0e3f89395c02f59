// Pausing, resuming and aborting a run, and the facts on which to decide.

import { act, request } from "./api.js";
import { focused, h } from "./dom.js";
import { now, plural, spend, sum, timeLeft } from "./format.js";
import { ask, focusHeading, redraw, refresh } from "./page.js";
import { lastPause, sinceProgress, words } from "./story.js";

const DONE = { pause: "Pause sent.", resume: "Resume sent.", abort: "Abort sent." };
const PATIENCE_S = 5; // after which a worker should have taken up an act or a timeout

/** By run id. They outlast updates, changes of view and a lost connection. */
export const notes = new Map();
const sending = new Set();
const answered = new Map(); // when each pause was answered from this page

const pauseKey = (run) => `${run.paused_until} ${run.run_id}`;

async function send(run, action, note) {
  const key = pauseKey(run);
  if (sending.has(key)) return;
  sending.add(key);
  redraw();
  const post = (by) => request("POST", `console/api/control/${action}`, { run_id: run.run_id }, { by, note });
  const done = await act(post, DONE[action]);
  if (done) {
    if (notes.get(run.run_id) === note) notes.delete(run.run_id);
    if (focused("run") === run.run_id) focusHeading();
    setTimeout(refresh, 300);
  }
  if (done && run.paused_until) answered.set(key, now());
  sending.delete(key);
  redraw();
}

const noteField = () => h("label.field", {}, "Note (optional)", h("input", { name: "note", maxlength: 1000 }));
const about = (run) => h("p.subject", {}, h("bdi", {}, run.goal), h("small.id", {}, run.run_id));

export async function pause(run) {
  const effect = h(
    "p.muted",
    {},
    "The agent waits before its next call, until someone answers or the pause times out.",
  );
  const given = await ask("Pause this run?", [about(run), effect, noteField()], "Pause run");
  if (given) await send(run, "pause", given.note);
}

export async function abort(run) {
  const typed = notes.get(run.run_id);
  const effect = h("p.muted", {}, "The agent stops before its next call. This cannot be undone.");
  const given = await ask("Abort this run?", [about(run), effect, !typed && noteField()], "Abort run", "danger");
  if (given) await send(run, "abort", typed || given.note);
}

export function countdown(story) {
  if (now() > story.run.paused_until + PATIENCE_S)
    return h("p.countdown", {}, "Timed out. No worker has noted it yet.");
  const ending = lastPause(story)?.on_timeout === "abort" ? "aborts" : "resumes";
  return h("p.countdown", {}, h("strong", { role: "timer" }, timeLeft(story.run.paused_until)), ` until it ${ending}`);
}

export function reason(story) {
  const made = lastPause(story);
  const cause = made?.by ? `Paused by ${made.by}` : ["Paused by ", h("code", {}, made?.detector)];
  return (
    made && h("p.reason", {}, h("strong", {}, cause), " ", words(made).replace(/^Paused for a person to look. /, ""))
  );
}

/** Whether the run is really stuck, in four facts. */
export function facts(story) {
  const { last, idle, repeats } = sinceProgress(story);
  const measured = idle.flatMap((step) => step.new_tokens ?? []);
  const fresh = measured.length ? `${plural(sum(measured), "new token")} in all` : "no tool results";
  const hints = story.turns.filter((turn) => turn.decision.action === "hint");
  const applied = hints.filter((turn) => turn.outcome?.applied_at).length;
  const before = story.turns.filter((turn) => turn.decision.action === "pause").length - 1;
  const earlier = before > 0 && `paused ${plural(before, "time")} before`;
  const all = story.steps.length >= story.run.spent[0];
  const never = all ? "none yet" : `none in ${plural(idle.length, "step")}`;
  const gap = idle.length ? `${plural(idle.length, "step")} ago` : "its latest step";
  const fact = (name, value, detail) => h("div", {}, h("dt", {}, name), h("dd", {}, value, h("small", {}, detail)));
  const [first, ...rest] = spend(story.run.spent_stuck ?? story.run.spent).split(" · ");
  return h("dl.facts", {}, [
    story.steps.length > 0 && [
      fact("Last progress", last ? gap : never, last && `at step ${last.step}`),
      idle.length > 0 && fact("Repeated or refused", `${repeats} of ${plural(idle.length, "step")}`, fresh),
    ],
    fact("Hints applied", hints.length ? `${applied} of ${hints.length}` : "none sent", earlier),
    fact(story.run.spent_stuck ? "Spent since flagged" : "Spent", first, rest.join(" · ")),
  ]);
}

export function answerForm({ run, held }) {
  const waited = now() - answered.get(pauseKey(run));
  const idle = !held || sending.has(pauseKey(run)) || waited < PATIENCE_S;
  const late = held && waited >= PATIENCE_S && "Your answer is in Kafka, but no worker has taken it up yet.";
  const resume = (event) => {
    event.preventDefault();
    if (!idle) send(run, "resume", notes.get(run.run_id));
  };
  const note = h("textarea", {
    rows: 2,
    maxlength: 1000,
    placeholder: "What should it do differently? Ctrl+Enter resumes.",
    value: notes.get(run.run_id) ?? "",
    oninput: (event) => notes.set(run.run_id, event.target.value),
    onkeydown: (event) => void (event.key === "Enter" && (event.ctrlKey || event.metaKey) && resume(event)),
  });
  return h("form.answer", { onsubmit: resume }, [
    h("label.field", {}, "Note to the agent", note),
    h("div.buttons", {}, [
      h("button.primary", { "aria-disabled": idle }, "Resume"),
      h("button.risky", { type: "button", "aria-disabled": idle, onclick: () => void (idle || abort(run)) }, "Abort…"),
    ]),
    h("p.problem", { role: "status" }, late),
  ]);
}

export function overtaken(run, dismiss) {
  const text = `This run is no longer paused.${notes.get(run.run_id) ? " What you typed was not sent." : ""}`;
  return h("p.reason", { role: "status" }, text, " ", h("button", { onclick: dismiss }, "Dismiss"));
}
