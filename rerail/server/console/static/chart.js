// Small plots. They stretch to their box, so each holds only shapes, and its words stand around it as HTML.

import { h } from "./dom.js";

const HEIGHT = 60;
const SLOTS = 120; // a longer series is drawn by the highest point of each stretch

/**
 * points: [{ value, tone }], with no value where nothing was measured. Options: `shape` (bars, line or dots), `top`,
 * `level` (a dashed line), `flags` ([{ index, tone }]), `describe(index)` for tooltips, and `pick(index)`.
 */
export function plot(label, points, { shape = "bars", top, level, flags = [], describe, pick } = {}) {
  const size = Math.max(1, Math.ceil(points.length / SLOTS));
  const slots = [];
  for (const [index, point] of points.entries()) {
    const slot = Math.floor(index / size);
    if (point.value != null && !(slots[slot]?.value >= point.value)) slots[slot] = { ...point, index, slot };
  }
  const flagged = new Map(flags.map(({ index, tone }) => [Math.floor(index / size), tone]));
  const drawn = slots.filter(Boolean);
  const highest = top ?? (Math.max(0, ...drawn.map((point) => point.value)) || 1);
  const y = (value) => HEIGHT - (Math.min(value / highest, 1) * (HEIGHT - 4) + 1.5);
  const width = Math.max(Math.ceil(points.length / size), 1);
  const place = (point) => `${point.slot + 0.5} ${y(point.value)}`;
  const bar = ({ slot, value, tone }) =>
    h("rect.bar", {
      class: [tone, !value && "zero"],
      x: slot + 0.14,
      width: 0.72,
      y: y(value),
      height: HEIGHT - y(value),
    });
  const line = () => h("path.line", { d: drawn.length ? `M${drawn.map(place).join("L")}h0` : null });
  const dot = (point) => h("path.dot", { class: point.tone, d: `M${place(point)}h0` });
  const target = ({ slot, index }) =>
    h("rect.target", { x: slot, width: 1, height: HEIGHT, onclick: pick && (() => pick(index)) }, [
      h("title", {}, describe(index)),
    ]);
  return h(
    "svg.plot",
    { viewBox: `0 0 ${width} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": label },
    Array.from(flagged, ([slot, tone]) => h("path.flag", { class: tone, d: `M${slot + 0.5} 0V${HEIGHT}` })),
    level != null && h("path.level", { d: `M0 ${y(level)}H${width}` }),
    shape === "bars"
      ? drawn.map(bar)
      : [line(), shape === "dots" && drawn.filter((point) => point.tone || drawn.length < 40).map(dot)],
    describe && drawn.map(target),
  );
}

export function figure(title, headline, detail, picture, axis) {
  return h(
    "figure.card.figure",
    {},
    h(
      "figcaption",
      {},
      h("span.muted", {}, title),
      h("span", {}, h("strong", {}, headline), " ", h("small", {}, detail)),
    ),
    picture,
    h(
      "div.axis",
      {},
      axis.map((part) => h("span", {}, part)),
    ),
  );
}
