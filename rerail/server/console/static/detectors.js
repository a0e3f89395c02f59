// Each detector's record: how often it spoke, whether runs recovered, and how operators marked it.

import { read } from "./api.js";
import { plot } from "./chart.js";
import { h } from "./dom.js";
import { capital, number, percent, sum } from "./format.js";
import { filter, link } from "./page.js";
import { heading, periodSelect, prose } from "./parts.js";

const ACTIONS = ["hint", "block", "pause"];

export function detectorsView(params) {
  let rows;
  const titles = ["Detector", "Up to", "Findings", ...ACTIONS.map((action) => `Recovered after ${action}`), "Marks"];
  const draw = () => [
    h(
      "div.head",
      {},
      heading("Detectors"),
      periodSelect(params.hours, (hours) => filter(params, { hours })),
    ),
    h("section.card", {}, [
      h("table.detectors", {}, [
        h(
          "thead",
          {},
          h(
            "tr",
            {},
            titles.map((title) => h("th", { scope: "col" }, title)),
          ),
        ),
        h("tbody", {}, rows.map(row)),
      ]),
      h("p.foot", {}, [
        "A run has recovered if it makes progress or completes within 10 steps, before the next intervention. ",
        "The period applies to findings; recoveries and marks count from the start.",
      ]),
    ]),
  ];
  return { load: () => read("detectors", params), show: (answer) => (rows = answer), draw, title: () => "Detectors" };
}

function row({ name, table, findings, recoveries, right, wrong }) {
  const action = table?.fields.find((field) => field.path.at(-1) === "action")?.value;
  const total = sum(findings);
  const cell = (label, content) => h("td", { "data-label": label, class: !content && "none" }, content || "–");
  const tune = {
    href: link("tuning", { at: table?.path.join(".") }),
    "aria-label": `Tune ${name}, now up to ${action}`,
  };
  const bars = plot(
    `Findings of ${name}, by hour`,
    findings.map((value) => ({ value, tone: "blocked" })),
  );
  return h(
    "tr",
    { key: name },
    h("th", { scope: "row" }, h("code", {}, name), h("small", {}, prose(table?.description))),
    cell("Up to", action && h("a", tune, action)),
    cell(
      "Findings",
      total > 0 && h("div.spark", {}, h("a", { href: link("", { detector: name }) }, number(total)), bars),
    ),
    ACTIONS.map((each) => cell(`${capital(each)} worked`, recoveries[each] && rate(recoveries[each]))),
    cell("Marks", right + wrong > 0 && [`${number(right)} right`, h("small", {}, `${number(wrong)} wrong`)]),
  );
}

function rate({ recovered, not_recovered: stuck }) {
  const share = percent(recovered / (recovered + stuck));
  return [
    h(
      "div.rate",
      {},
      h("strong", {}, share),
      " ",
      h("small", {}, `${number(recovered)} of ${number(recovered + stuck)}`),
    ),
    h("div.meter", { style: { "--share": share } }),
  ];
}
