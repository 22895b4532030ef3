// Fetches the grid, listens to the viewer, and draws after either.

import { byId, h, render } from "./dom.js";
import { counted } from "./format.js";
import { chosenTile, drawMap, nextCell, zoomBy } from "./map.js";
import { matches, measures, model, takeGrid, takeTrace } from "./model.js";
import { drawPanels } from "./panels.js";
import { drawTotals } from "./totals.js";

const ZOOM_STEP = 1.6;
const GRID_PATIENCE = 10_000;
const PING_PATIENCE = 60_000;

function draw() {
  if (!model.grid && !model.lostAt) return;
  drawTotals();
  if (!model.grid) return;
  render(byId("measures"), Object.entries(measures).map(([name, { label }]) => (name !== "ping" || model.trace) && (name !== "schema" || model.versions.length > 0) &&
    h("button", { type: "button", "data-measure": name, "aria-pressed": String(name === model.measure) }, label)));
  render(byId("found"), model.find.trim() && counted(model.grid.cells.filter(matches).length, "cell"));
  drawMap();
  drawPanels();
}

async function ask(method, path, patience) {
  // A URL with a login in it, which people do bookmark, cannot be fetched.
  const response = await fetch(new URL(path, location.origin + location.pathname), { method, signal: AbortSignal.timeout(patience) });
  if (!response.ok) throw new Error((await response.text()).trim());
  return response.json();
}

function lose(error) {
  model.lostAt ??= new Date();
  model.lostWhy = error.message;
}

async function follow() {
  for (;;) {
    await ask("GET", "grid.json", GRID_PATIENCE).then(takeGrid, lose);
    draw();
    await new Promise((resume) => setTimeout(resume, (model.grid?.refresh ?? 1e9) / 1e6));
    // Frames stop while the tab is hidden, and so then does the grid's work for it.
    await new Promise(requestAnimationFrame);
  }
}

async function ping() {
  const button = byId("ping");
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  await ask("POST", "ping", PING_PATIENCE).then(takeTrace, lose);
  button.ariaBusy = null;
  render(byId("paths")); // so that the wave plays again
  draw();
}

function choose(key) {
  if (!model.cells.has(key)) return;
  model.chosen = key;
  draw();
  chosenTile().focus();
}

function switchTheme() {
  const root = document.documentElement;
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
}

function clearChoices() {
  Object.assign(model, { job: null, server: null, find: "" });
  byId("find").value = "";
  draw();
}

const buttons = {
  ping,
  theme: switchTheme,
  "zoom-in": () => zoomBy(ZOOM_STEP),
  "zoom-out": () => zoomBy(1 / ZOOM_STEP),
  "zoom-fit": () => zoomBy(0),
};

const mapKeys = {
  ArrowLeft: () => choose(nextCell(-1, 0)),
  ArrowRight: () => choose(nextCell(1, 0)),
  ArrowUp: () => choose(nextCell(0, 1)),
  ArrowDown: () => choose(nextCell(0, -1)),
  Home: () => choose(String(model.grid.from)),
  "+": buttons["zoom-in"],
  "=": buttons["zoom-in"],
  "-": buttons["zoom-out"],
  0: buttons["zoom-fit"],
  p: ping,
  "/": () => byId("find").focus(),
};

document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  if (buttons[button.id]) return buttons[button.id]();
  const { cell, job, server, measure } = button.dataset;
  if (cell) return choose(cell);
  if (job) model.job = model.job === job ? null : job;
  if (server) model.server = model.server === Number(server) ? null : Number(server);
  if (measure) model.measure = measure;
  draw();
});

byId("cells").addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || !mapKeys[event.key]) return;
  event.preventDefault();
  mapKeys[event.key]();
});

document.addEventListener("keydown", ({ key }) => key === "Escape" && clearChoices());

byId("find").addEventListener("input", ({ target }) => {
  model.find = target.value;
  draw();
});

byId("find").addEventListener("keydown", (event) => {
  if (event.key !== "Enter") return;
  event.preventDefault();
  choose(model.grid?.cells.find(matches)?.key);
});

new ResizeObserver(() => model.grid && drawMap()).observe(byId("viewport"), { box: "border-box" });
follow();
