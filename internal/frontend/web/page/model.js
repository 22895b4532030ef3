// What the page knows, and what the viewer has chosen.

import { count, duration, place, rate, tags } from "./format.js";

const HISTORY = 40;

export const model = {
  grid: null, // the last grid.json
  cells: new Map(), // by key, as in "2,3"
  history: new Map(), // each cell's recent call rates, by key
  totalHistory: [],
  lostAt: null, // when the process stopped answering
  lostWhy: "",
  versions: [], // of the cells' schemas, the lowest first
  trace: null, // the last ping
  chosen: null, // a cell's key
  job: null, // a job's id
  server: null, // a server's index
  measure: "calls",
  find: "",
};

/** What the cells can be shaded by. A cell may have no value. */
export const measures = {
  calls: { label: "Calls", unit: "calls", of: (cell) => cell.figures?.calls.rate, format: rate },
  latency: { label: "Latency", unit: "a call", of: (cell) => cell.figures?.calls.latency || undefined, format: duration },
  segments: { label: "Segments", unit: "segments", of: (cell) => cell.figures?.segments.rate, format: rate },
  errors: { label: "Errors", unit: "errors", of: (cell) => cell.figures && errorsOf(cell), format: count },
  // A version is shaded by its rank, since most are times.
  schema: { label: "Schema", unit: "", from: "older", of: (cell) => model.versions.indexOf(cell.schema) + 1 || undefined, format: (rank) => model.versions[rank - 1] },
  ping: { label: "Ping", unit: "ping", of: (cell) => model.trace?.times.get(cell.key), format: duration },
};

const errorsOf = ({ figures }) => figures.calls.errors + figures.segments.errors;

export const sum = (items, of) => items.reduce((total, item) => total + (of(item) ?? 0), 0);

export function takeGrid(grid) {
  const history = new Map();
  const extend = (past = [], value = 0) => [...past.slice(1 - HISTORY), value];
  model.cells = new Map();
  for (const cell of grid.cells) {
    cell.key = String(cell.at);
    cell.jobs = [];
    model.cells.set(cell.key, cell);
    history.set(cell.key, extend(model.history.get(cell.key), cell.figures?.calls.rate));
  }
  for (const job of grid.jobs) {
    for (const at of job.at_work) model.cells.get(String(at))?.jobs.push(job);
  }
  takeMigrations(grid);
  model.totalHistory = extend(model.totalHistory, sum(grid.cells, measures.calls.of));
  Object.assign(model, { grid, history, lostAt: null });
  if (!model.cells.has(model.chosen)) model.chosen = String(grid.from);
  if (!grid.jobs.some((job) => job.id === model.job)) model.job = null;
  if (!grid.servers[model.server]) model.server = null;
}

function takeMigrations(grid) {
  grid.rollouts ??= [];
  const rank = (version) => (version === "none" ? -1n : BigInt(version));
  model.versions = [...new Set(grid.cells.flatMap((cell) => cell.schema ?? []))].sort((a, b) => (rank(a) < rank(b) ? -1 : 1));
  for (const at of grid.rollouts.flatMap((rollout) => rollout.at_work)) Object.assign(model.cells.get(String(at)) ?? {}, { migrating: true });
  // A rollout that has just begun takes the shading, so that it is seen to cross the grid.
  const isNew = ({ id, active }) => active && !model.grid?.rollouts.some((known) => known.id === id);
  if (grid.rollouts.some(isNew)) model.measure = "schema";
}

/** Names a cell by its place and its database, as in "(2,2) acme". A ping or a job can mention a cell that has gone. */
export const cellName = (at) => [place(at), model.cells.get(String(at))?.database].filter(Boolean).join(" ");

const moves = { L: [-1, 0], R: [1, 0], D: [0, -1], U: [0, 1] };

export function takeTrace(trace) {
  trace.replies = new Map();
  trace.times = new Map();
  for (const reply of trace.cells) {
    reply.walked = [trace.from];
    for (const move of reply.path) {
      const [x, y] = reply.walked.at(-1);
      reply.walked.push([x + moves[move][0], y + moves[move][1]]);
    }
    trace.replies.set(String(reply.at), reply);
    if (reply.outcome === "ok") trace.times.set(String(reply.at), reply.took);
  }
  model.trace = trace;
  model.measure = "ping";
}

/** Whether a cell is among those that the viewer has picked out by job, by server or by words. */
export function matches(cell) {
  if (model.job && !cell.jobs.some((job) => job.id === model.job)) return false;
  if (model.server !== null && cell.server !== model.server) return false;
  const words = model.find.toLowerCase().split(/\s+/).filter(Boolean);
  return words.every((word) => {
    const at = word.match(/^\(?(-?\d+,-?\d+)\)?$/);
    if (at) return at[1] === cell.key;
    const texts = [`db=${cell.database}`, `server=${model.grid.servers[cell.server].name}`, cell.schema ? `schema=${cell.schema}` : "", ...tags(cell)];
    return word === cell.state || (!["up", "down", "behind"].includes(word) && texts.some((text) => text.toLowerCase().includes(word)));
  });
}

/** Every link, as its state and the places of its ends. */
export function links() {
  return [...model.grid.cells, ...model.grid.relays].flatMap(({ at: [x, y], right, above }) => [
    { state: right, from: [x, y], to: [x + 1, y] },
    { state: above, from: [x, y], to: [x, y + 1] },
  ]).filter((link) => link.state);
}
