// The map: its size, its level of detail, and moving about in it.

import { byId, classes, h, render } from "./dom.js";
import { frameOf, background, labels, paths } from "./background.js";
import { measures, model } from "./model.js";
import { tile } from "./tile.js";

// A pitch is the pixels from one cell to the next.
const MIN_PITCH = 9;
const MAX_PITCH = 250;
// The least pitch for each level of detail, and how far a cell then reaches from its centre.
const details = [{ name: "card", pitch: 140, reach: 0.4 }, { name: "chip", pitch: 62, reach: 0.39 }, { name: "dot", pitch: 0, reach: 0.35 }];

const viewport = byId("viewport");
const map = byId("map");
let zoom = 1;

export function drawMap() {
  const { cells, relays } = model.grid;
  if (cells.length === 0) return;
  const { frame, pitch } = layOut([...cells, ...relays]);
  const detail = details.find((level) => pitch >= level.pitch);
  byId("board").className = classes({ [detail.name]: true, traced: model.measure === "ping" });
  map.style.cssText = `--pitch:${pitch}px;--reach:${detail.reach};width:${frame.width * pitch}px;height:${frame.height * pitch}px`;
  for (const id of ["background", "paths"]) byId(id).setAttribute("viewBox", `0 0 ${frame.width} ${frame.height}`);

  const measure = measures[model.measure];
  const top = Math.max(0, ...cells.map((cell) => measure.of(cell) ?? 0));
  // A rate that is fading to nothing must not be stretched over the whole scale.
  const end = Math.max(top, 1);
  render(byId("background"), background(frame));
  render(byId("labels"), labels(frame, pitch));
  render(byId("cells"), cells.map((cell) => tile(cell, frame.point(cell.at), detail.name, (value) => value / end)));
  render(byId("paths"), detail.name === "dot" ? paths(frame, 0, false) : paths(frame, detail.reach + 0.025, true));
  render(byId("scale"), top > 0 && [measure.label, ` ${measure.from ?? 0}`, h("i", { class: "ramp" }), measure.format(end)]);
}

function layOut(cells) {
  const { columns, rows, ys } = frameOf(cells, 0);
  const margin = 18 + 7 * Math.max(2, ...ys.map((y) => String(y).length)); // pixels, for the axes
  const fitted = Math.floor(Math.min((viewport.offsetWidth - 2 * margin - 2) / columns, (viewport.offsetHeight - 2 * margin - 2) / rows));
  const whole = Math.min(Math.max(fitted, MIN_PITCH), MAX_PITCH);
  zoom = Math.min(Math.max(zoom, 1), MAX_PITCH / whole);
  const pitch = Math.round(whole * zoom);
  return { frame: frameOf(cells, margin / pitch), pitch };
}

/** Zooms about the chosen cell. A factor of 0 shows the whole grid. */
export function zoomBy(factor) {
  if (!model.grid) return;
  zoom *= factor;
  drawMap();
  chosenTile()?.scrollIntoView({ block: "center", inline: "center" });
}

export const chosenTile = () => byId("cells").querySelector("[aria-current]");

/** Returns the key of the next cell in a direction, across any gap, or undefined. */
export function nextCell(dx, dy) {
  const [x, y] = model.cells.get(model.chosen).at;
  const ahead = ({ at }) => (at[0] - x) * dx + (at[1] - y) * dy;
  const aside = ({ at }) => Math.abs((at[0] - x) * dy + (at[1] - y) * dx);
  return model.grid.cells.filter((cell) => ahead(cell) > 0).sort((a, b) => aside(a) - aside(b) || ahead(a) - ahead(b))[0]?.key;
}
