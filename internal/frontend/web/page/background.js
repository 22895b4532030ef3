// What lies under and over the cells: polygons, links, relays, labels and a ping's paths.
// A frame is the part of the plane that is drawn, in which y grows downwards from the top left.

import { h } from "./dom.js";
import { links, model } from "./model.js";

export const HUES = 6;

/** Returns the frame around some cells, with room for labels. */
export function frameOf(cells, margin) {
  const xs = cells.map((cell) => cell.at[0]);
  const ys = cells.map((cell) => cell.at[1]);
  const [minX, maxX, minY, maxY] = [Math.min(...xs), Math.max(...xs), Math.min(...ys), Math.max(...ys)];
  const edge = 0.5 + margin;
  return {
    xs: [...new Set(xs)], ys: [...new Set(ys)], minX, minY, columns: maxX - minX + 1, rows: maxY - minY + 1,
    width: maxX - minX + 2 * edge, height: maxY - minY + 2 * edge,
    point: ([x, y]) => [x - minX + edge, maxY - y + edge],
  };
}

export const position = ([x, y]) => `--x:${x};--y:${y}`;

/** Cuts a polygon down to a little more than the frame. Its corners can be further off than a browser can draw. */
function clip(points, frame) {
  for (const [axis, limit, sign] of [[0, -1, -1], [0, frame.width + 1, 1], [1, -1, -1], [1, frame.height + 1, 1]]) {
    const inside = (point) => (point[axis] - limit) * sign <= 0;
    points = points.flatMap((to, i, all) => {
      const from = all.at(i - 1);
      const share = (limit - from[axis]) / (to[axis] - from[axis]);
      const crossing = inside(from) === inside(to) ? [] : [from.map((value, k) => value + share * (to[k] - value))];
      return inside(to) ? [...crossing, to] : crossing;
    });
  }
  return points;
}

export function background(frame) {
  const all = links();
  const segment = ({ from, to }) => `M${frame.point(from)}L${frame.point(to)}`;
  return [
    model.grid.servers.map((server, i) => h("polygon", { class: `hue${i % HUES}`, points: clip(server.corners.map(frame.point), frame).join(" ") })),
    ["up", "cut", "unknown"].map((state) => h("path", { class: `links ${state}`, d: all.filter((link) => link.state === state).map(segment).join("") })),
    h("path", { class: "relays", d: model.grid.relays.map(({ at }) => `M${frame.point(at)}h0`).join("") }),
  ];
}

/** Numbers the axes, as densely as there is room for, and names each server above its top row. */
export function labels(frame, pitch) {
  const digits = Math.max(...frame.xs.map((x) => String(x).length));
  const every = (pixels) => [1, 2, 5, 10, 20, 50, 100].find((step) => step * pitch >= pixels) ?? 1000;
  const axis = (name, text, at) => h("span", { class: `axis ${name}`, style: position(frame.point(at)) }, String(text));
  return [
    frame.xs.filter((x) => x % every(8 * digits + 10) === 0).map((x) => axis("x", x, [x, frame.minY - 0.5])),
    frame.ys.filter((y) => y % every(22) === 0).map((y) => axis("y", y, [frame.minX - 0.5, y])),
    serverNames(frame, pitch),
  ];
}

function serverNames(frame, pitch) {
  const corners = new Map();
  for (const { server, at } of model.grid.cells) {
    if (!(corners.get(server)?.[1] >= at[1])) corners.set(server, at); // cells come in order of x
  }
  return [...corners].map(([server, [x, y]]) => {
    let run = 1;
    while (model.cells.get(`${x + run},${y}`)?.server === server) run++;
    // Between small cells a name would hide some, so there only those on the outer edge are shown.
    const fits = run * pitch >= 70 && (pitch >= 70 || !model.cells.has(`${x},${y + 1}`));
    return fits && h("span", { class: `name hue${server % HUES}`, style: `${position(frame.point([x - 0.5, y + 0.5]))};--run:${run}` },
      model.grid.servers[server].name);
  });
}

/**
 * Draws each step that the ping took, in a group for each distance, so that they appear as a wave.
 * A step leaves out `inset` at each end, where the cells' text is.
 */
export function paths(frame, inset, arrows) {
  if (model.measure !== "ping" || !model.trace) return [];
  const step = (from, to) => {
    const [[x, y], dx, dy] = [frame.point(from), to[0] - from[0], from[1] - to[1]];
    const along = (share, aside = 0) => [x + dx * share + dy * aside, y + dy * share + dx * aside].map((n) => n.toFixed(3));
    const head = arrows ? `M${along(0.965 - inset, 0.035)}L${along(1 - inset)}L${along(0.965 - inset, -0.035)}` : "";
    return `M${along(inset)}L${along(1 - inset)}${head}`;
  };
  const waves = [];
  for (const { walked } of model.trace.cells) {
    for (let i = 1; i < walked.length; i++) (waves[i - 1] ??= new Map()).set(`${walked[i - 1]} ${walked[i]}`, [walked[i - 1], walked[i]]);
  }
  const chosen = model.trace.replies.get(model.chosen)?.walked ?? [];
  return [
    waves.map((steps, i) => h("path", { class: "wave", style: `--turn:${i / waves.length}`, d: [...steps.values()].map((ends) => step(...ends)).join("") })),
    h("path", { class: "route", d: chosen.slice(1).map((to, i) => step(chosen[i], to)).join("") }),
  ];
}
