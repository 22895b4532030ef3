// The panels beside the map.

import { byId, h, renderSection } from "./dom.js";
import { count, counted, duration, rate, tags } from "./format.js";
import { HUES } from "./background.js";
import { cellName, links, model } from "./model.js";
import { mark } from "./tile.js";

// The most entries that a list shows.
const LISTED = 12;

export function drawPanels() {
  const { cells, jobs, servers } = model.grid;
  const chosen = model.cells.get(model.chosen);
  const troubled = cells.filter((cell) => cell.problem);
  // A dead cell's links go without saying.
  const cut = links().filter(({ state, from, to }) => state === "cut" && [from, to].every((at) => model.cells.get(String(at)).state !== "down"));
  renderSection(byId("trace"), model.trace && model.measure === "ping" && trace(model.trace));
  renderSection(byId("detail"), chosen && detail(chosen));
  renderSection(byId("trouble"), troubled.length + cut.length > 0 && attention(troubled, cut));
  renderSection(byId("migrations"), model.versions.length + model.grid.rollouts.length > 0 && migrations(model.grid.rollouts, cells));
  renderSection(byId("jobs"), cells.length > 0 && jobList(jobs, cells));
  renderSection(byId("servers"), cells.length > 0 && serverList(servers, cells));
}

const cellButton = (at) => h("button", { type: "button", class: "goto", "data-cell": String(at) }, h("bdi", null, cellName(at)));
const more = (items) => items.length > LISTED && h("span", { class: "quiet" }, ` and ${count(items.length - LISTED)} more`);
const cellButtons = (places) => [places.slice(0, LISTED).map((at, i) => [i > 0 && ", ", cellButton(at)]), more(places)];
const facts = (pairs) => h("dl", { class: "facts" }, pairs.filter(([, value]) => value).map(([name, value]) => [h("dt", null, name), h("dd", null, value)]));

/** Lists each problem once, with its cells or their answers to a ping. */
function byReason(items) {
  const groups = [...Map.groupBy(items, (item) => item.problem)];
  return [
    h("ul", null, groups.slice(0, LISTED).map(([problem, group]) => h("li", { class: "reason" },
      mark(group[0].state ?? "down"),
      h("div", null, cellButtons(group.map((item) => item.at)), h("p", null, h("b", null, group[0].state ?? group[0].outcome), ": ", problem))))),
    more(groups),
  ];
}

function attention(troubled, cut) {
  return [
    h("h2", null, "Needs attention"),
    byReason(troubled),
    cut.slice(0, LISTED).map(({ from, to }) => h("p", null, "The link from ", cellButton(from), " to ", cellButton(to), " is cut.")),
    more(cut),
  ];
}

/** Spells a path out. A long one keeps only its ends and turns. */
function route({ path, walked }) {
  const joined = (places, arrow) => places.map((at, i) => [i > 0 && ` ${arrow} `, cellButton(at)]);
  if (path.length <= 6) return joined(walked, "→");
  return [`${counted(path.length, "hop")}, `, joined(walked.filter((_, i) => path[i - 1] !== path[i]), "⇢")];
}

function trace({ from, cells }) {
  const answered = cells.filter((reply) => reply.outcome === "ok").sort((a, b) => a.took - b.took);
  const slowest = answered.at(-1);
  return [
    h("h2", null, `Ping from ${cellName(from)}`),
    facts([
      ["Answered", `${count(answered.length)} of ${counted(cells.length, "cell")}`],
      ["Median", slowest && duration(answered[Math.floor((answered.length - 1) / 2)].took)],
      ["Slowest", slowest && [`${duration(slowest.took)}, ${counted(slowest.path.length, "hop")} to `, cellButton(slowest.at)]],
    ]),
    byReason(cells.filter((reply) => reply.outcome !== "ok")),
  ];
}

function detail(cell) {
  const f = cell.figures;
  const reply = model.measure === "ping" && model.trace?.replies.get(cell.key);
  const behind = cell.logic !== model.grid.logic ? `; the grid has ${model.grid.logic}` : "";
  return [
    h("h2", null, `Cell ${cellName(cell.at)}`, h("span", { class: `badge ${cell.state}` }, mark(cell.state), cell.state)),
    cell.problem && h("p", { class: `problem ${cell.state}` }, cell.problem),
    facts([
      ["Last seen", cell.last_seen && new Date(cell.last_seen).toLocaleString()],
      ["Ping", reply?.outcome === "ok" && [`${duration(reply.took)} by `, route(reply)]],
      ["Server", h("bdi", null, model.grid.servers[cell.server].name)],
      ["Process", cell.address && [cell.address, f && `, up ${duration(f.uptime)}`]],
      ["Calls", f && work(f.calls)],
      ["Segments", f && work(f.segments)],
      ["Pool", f && `${f.pool.busy} busy, ${f.pool.open} open of ${f.pool.limit}${f.pool.waiting ? `, ${f.pool.waiting} waiting` : ""}`],
      ["Slots", f && `${f.busy} busy of ${f.slots}`],
      ["Logic", (cell.logic ? `version ${cell.logic}` : "none") + behind],
      ["Schema", cell.schema && [`version ${cell.schema}`, cell.migrating && ", migrating"]],
      ["Migration", cell.migration_problem],
      ["Linked to", neighbours(cell, true)],
      ["Cut from", neighbours(cell, false)],
      ["Tags", cell.tags && tags(cell).map((tag) => [h("bdi", { class: "tag" }, tag), " "])],
    ]),
  ];
}

function work(meter) {
  if (!meter.count) return "none yet";
  return `${rate(meter.rate)}, ${duration(meter.latency)} each, ${count(meter.count)} in all${meter.errors ? `, ${count(meter.errors)} failed` : ""}`;
}

function neighbours(cell, linked) {
  const ends = links().filter((link) => (link.state === "up") === linked)
    .flatMap(({ from, to }) => (String(from) === cell.key ? [to] : String(to) === cell.key ? [from] : []));
  return ends.length > 0 && cellButtons(ends);
}

function migrations(rollouts, cells) {
  const atVersion = Map.groupBy(cells, (cell) => cell.schema);
  const failed = cells.filter((cell) => cell.migration_problem).map(({ at, migration_problem: problem }) => ({ at, problem, outcome: "failed" }));
  return [
    h("h2", null, "Migrations"),
    h("ul", null, rollouts.slice(0, LISTED).map(rollout)),
    facts(model.versions.toReversed().slice(0, LISTED).map((version) => [counted(atVersion.get(version).length, "cell"), `version ${version}`])),
    byReason(failed),
  ];
}

function rollout({ kind, goal, state, active, done, failed, total, owed, at_work: atWork, waiting_for: waitingFor }) {
  return h("li", { class: `job ${{ stopped: "cancelled", replaced: "cancelled" }[state] ?? state}` },
    h("b", null, `${kind} to version ${goal}`),
    h("progress", { value: done, max: total || 1, "aria-hidden": "true" }),
    h("p", null, h("span", { class: "state" }, state), `, ${count(done - failed)} of ${counted(total, "cell")}`),
    waitingFor && h("p", { class: "quiet" }, `Waits for ${waitingFor}`),
    !active && owed > 0 && h("p", { class: "quiet" }, "Goes on when the cells that are down are back"),
    atWork.length > 0 && h("p", null, mark("working"), " ", cellButtons(atWork)));
}

const jobOrder = ["running", "waiting", "failed", "cancelled", "done"];

function jobList(jobs, cells) {
  const unheard = cells.filter((cell) => !cell.figures || cell.figures.jobs_unread).length;
  const sorted = jobs.toSorted((a, b) => jobOrder.indexOf(a.state) - jobOrder.indexOf(b.state));
  return [
    h("h2", null, "Jobs"),
    jobs.length === 0 && h("p", { class: "quiet" }, "None. ", h("code", null, "narugn job submit"), " starts one."),
    h("ul", null, sorted.slice(0, LISTED).map(job)),
    more(sorted),
    unheard > 0 && h("p", { class: "quiet" }, `${counted(unheard, "cell")} could not be asked.`),
  ];
}

function job({ id, task, kind, state, done, total, seconds, home, at_work: atWork, waiting_for: waitingFor }) {
  const left = state === "running" && done > 0 && kind !== "each" ? `about ${duration((1e9 * seconds * (total - done)) / done)} left` : seconds > 0 && duration(seconds * 1e9);
  return h("li", { class: `job ${state}` },
    h("button", { type: "button", class: "pick", "data-job": id, "aria-pressed": String(id === model.job), title: `Show only the cells that work on job ${id}` },
      h("span", { class: "row" }, h("b", null, task), h("span", { class: "quiet" }, id.slice(0, 8))),
      h("span", { class: "quiet" }, `from ${cellName(home)}`),
      h("progress", { value: done, max: total || 1, "aria-hidden": "true" }),
      h("span", { class: "row" },
        h("span", null, h("span", { class: "state" }, state), `, ${count(done)} of ${counted(total, kind === "each" ? "cell" : "segment")}`),
        h("span", { class: "quiet" }, left))),
    waitingFor && h("p", { class: "quiet" }, `Waits for ${waitingFor}`),
    atWork.length > 0 && h("p", null, mark("working"), " ", cellButtons(atWork)));
}

function serverList(servers, cells) {
  const members = Map.groupBy(cells, (cell) => cell.server);
  return [
    h("h2", null, "Servers"),
    h("ul", null, servers.slice(0, LISTED).map(({ name }, i) => h("li", null,
      h("button", { type: "button", class: `pick row hue${i % HUES}`, "data-server": i, "aria-pressed": String(i === model.server), title: "Show only this server's cells" },
        h("span", null, h("i", { class: "swatch" }), h("bdi", null, name)),
        h("span", { class: "quiet" }, `${count(members.get(i).filter((cell) => cell.state === "up").length)} of ${count(members.get(i).length)} up`))))),
    more(servers),
  ];
}
