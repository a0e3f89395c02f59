// Numbers and times as people read them.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const dated = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
const hourly = new Intl.DateTimeFormat(undefined, { weekday: "short", hour: "2-digit", minute: "2-digit" });
let skew = 0;

export const setClock = (serverNow) => (skew = serverNow - Date.now() / 1000);
export const now = () => Date.now() / 1000 + skew;

export const number = whole.format;
export const compact = short.format;
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => `${Math.round(100 * share)}%`;
export const sum = (values) => values.reduce((total, value) => total + value, 0);
export const moment = (at) => dated.format(at * 1000);
export const hour = (at) => hourly.format(at * 1000);
export const capital = (word) => word[0].toUpperCase() + word.slice(1);

export function span(seconds) {
  if (seconds < 60) return `${Math.max(0, Math.floor(seconds))} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.floor(seconds / 3600)} h` : `${Math.floor(seconds / 86400)} days`;
}

export const ago = (at) => (now() - at < 10 ? "just now" : `${span(now() - at)} ago`);

export function timeLeft(until) {
  const left = Math.max(0, Math.ceil(until - now()));
  return left >= 3600 ? span(left) : `${Math.floor(left / 60)}:${String(left % 60).padStart(2, "0")}`;
}

export const plain = (value) => (typeof value === "string" ? value : JSON.stringify(value));

export function listed(steps) {
  if (steps.length === 1) return `step ${steps[0]}`;
  return steps.length <= 4 ? `steps ${steps.join(", ")}` : `${steps.length} steps, ${steps[0]}–${steps.at(-1)}`;
}

/** A `Spend`, which arrives as [steps, tokens, cost]. */
export function spend([steps, tokens, cost]) {
  const parts = [plural(steps, "step"), tokens && `${compact(tokens)} tokens`, cost && `cost ${compact(cost)}`];
  return parts.filter(Boolean).join(" · ");
}
