// One cell on the map, with as much on it as its size allows.

import { classes, h } from "./dom.js";
import { NONE, duration, tags } from "./format.js";
import { position } from "./background.js";
import { cellName, matches, measures, model } from "./model.js";
import { sparkline } from "./sparkline.js";

export const mark = (kind) => h("i", { class: `mark ${kind}` });

/** Describes a cell at a level of detail: "dot", "chip" or "card". `heat` is its value's share of the scale. */
export function tile(cell, point, detail, heat) {
  const measure = measures[model.measure];
  const value = measure.of(cell);
  const figure = value === undefined ? NONE : measure.format(value);
  const chosen = cell.key === model.chosen;
  const working = cell.migrating || cell.jobs.length > 0 || cell.figures?.busy > 0;
  const summary = [`${cellName(cell.at)} is ${cell.state}`, cell.problem, value !== undefined && `${measure.label}: ${figure}`, working && (cell.migrating ? "migrating" : "on a job")];
  return h("button", {
    type: "button",
    class: classes({ cell: true, [cell.state]: true, dim: !matches(cell), working }),
    style: `${position(point)};--heat:${value === undefined ? 0 : heat(value).toFixed(2)}`,
    tabindex: chosen ? 0 : -1,
    title: summary.filter(Boolean).join("\n"),
    "aria-label": summary.filter(Boolean).join(". "),
    "aria-current": chosen ? "true" : null,
    "data-cell": cell.key,
  }, contents[detail](cell, figure, working));
}

const contents = {
  dot: (cell, _, working) => (cell.state === "up" ? working && mark("working") : mark(cell.state)),
  chip: (cell, figure, working) => [
    h("span", { class: "at" }, mark(cell.state), cell.key),
    database(cell),
    h("b", null, cell.state === "up" ? figure : cell.state),
    working && mark("working"),
  ],
  card: (cell, figure, working) => [
    h("span", { class: "row" }, h("span", { class: "at" }, cell.key), h("span", { class: "state" }, mark(cell.state), cell.state)),
    database(cell),
    cell.problem ? h("span", { class: "why" }, cell.problem) : workload(cell, figure),
    h("span", { class: "row fine" },
      working ? h("span", { class: "task" }, mark("working"), cell.migrating ? "migrating" : cell.jobs[0]?.task ?? "job") : h("span", null, latency(cell)),
      h("span", { class: "logic" }, cell.logic ? `Logic ${cell.logic}` : "no Logic")),
    h("span", { class: "fine tags" }, notableTags(cell).join(" ")),
  ],
};

const database = (cell) => h("span", { class: "database" }, h("bdi", null, cell.database));

function workload(cell, figure) {
  return [
    h("span", { class: "figure" }, h("b", null, figure), " ", h("span", { class: "fine" }, measures[model.measure].unit)),
    sparkline(model.history.get(cell.key)),
  ];
}

const latency = ({ figures }) => (figures?.calls.count ? duration(figures.calls.latency) : "");

/** Every cell has the tags os and arch, so they make way for the user's own. */
function notableTags(cell) {
  const own = tags(cell).filter((tag) => !/^(os|arch)=/.test(tag));
  return own.length > 0 ? own : tags(cell);
}
