// The top of the page: the summary, and the whole grid's figures.

import { byId, h, render, renderSection } from "./dom.js";
import { NONE, count, counted, duration, rate } from "./format.js";
import { cellName, links, model, sum } from "./model.js";
import { sparkline } from "./sparkline.js";
import { mark } from "./tile.js";

export function drawTotals() {
  const { grid, lostAt, lostWhy } = model;
  const cells = grid?.cells ?? [];
  const [state, summary] = summarize(cells);
  document.title = `${summary} · Narugn`;
  document.body.classList.toggle("stale", Boolean(lostAt));
  byId("ping").hidden = byId("board").hidden = cells.length === 0;
  byId("summary").className = state;
  render(byId("summary"), mark(state), summary);
  render(byId("source"), cells.length > 0 && `as seen from ${cellName(grid.from)} · version ${grid.version}`);
  renderSection(byId("notice"), lostAt
    ? `No news from this page's process since ${lostAt.toLocaleTimeString()} (${lostWhy}). The picture is from then; still trying. Every other cell has a page too.`
    : grid.notice && `There is no grid to show: ${grid.notice}.`);
  renderSection(byId("totals"), cells.length > 0 && totals(grid));
}

const inState = (items, state) => items.filter((item) => item.state === state).length;

function summarize(cells) {
  if (model.lostAt) return ["down", "Not connected"];
  if (cells.length === 0) return ["behind", "No grid yet"];
  const [down, behind, cut] = [inState(cells, "down"), inState(cells, "behind"), inState(links(), "cut")];
  if (down || behind) return [down ? "down" : "behind", [down && `${count(down)} down`, behind && `${count(behind)} behind`].filter(Boolean).join(", ")];
  if (cut) return ["behind", `${counted(cut, "link")} cut`];
  return ["up", cells.length === 1 ? "The cell is up" : `All ${count(cells.length)} cells are up`];
}

function totals({ cells, logic, jobs }) {
  const all = links();
  const figures = cells.flatMap((cell) => cell.figures ?? []);
  const calls = sum(figures, (f) => f.calls.rate);
  const total = (name, value, note, extra) => h("div", null, h("dt", null, name), h("dd", null, h("b", null, value), " ", note, extra));
  return [
    total("Cells up", count(inState(cells, "up")), `of ${count(cells.length)}`),
    total("Links up", count(inState(all, "up")), `of ${count(all.length)}`),
    total("Calls, over all cells", rate(calls), null, sparkline(model.totalHistory)),
    total("Latency on a cell", calls ? duration(sum(figures, (f) => f.calls.rate * f.calls.latency) / calls) : NONE),
    total("Job slots busy", count(sum(figures, (f) => f.busy)), `of ${count(sum(figures, (f) => f.slots))} · ${counted(inState(jobs, "running"), "job")}`),
    total("Logic version", logic ? count(logic) : NONE, logic > 0 && `on ${counted(cells.filter((cell) => cell.logic === logic).length, "cell")}`),
  ];
}
