package web

import (
	"fmt"
	"math/bits"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/service/stats"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("narugn_"+name, help, labels, nil)
}

func describeCell(name, help string, labels ...string) *prometheus.Desc {
	return describe(name, help, append([]string{"cell"}, labels...)...)
}

var (
	buildInfo         = describe("build_info", "Always 1.", "version")
	gridCells         = describe("grid_cells", "The grid's cells, as this process sees them.", "state")
	cellState         = describeCell("cell_state", "1 for the state that the cell is in, and 0 for the others.", "state")
	cellLinks         = describeCell("cell_links", "Links to the cell's neighbours.", "state")
	logicVersion      = describeCell("logic_version", "The version of Logic that the cell has.")
	schemaVersion     = describeCell("schema_version", "1 for the last migration that the cell is known to have.", "version")
	migrationFailed   = describeCell("migration_failed", "1 if the cell's last migration has failed or was refused.")
	callSeconds       = describeCell("call_duration_seconds", "The cell's own work for calls, whichever cell made them.")
	callErrors        = describeCell("call_errors_total", "Calls whose work on the cell failed.")
	segmentSeconds    = describeCell("segment_duration_seconds", "Segments of jobs that the cell ran.")
	segmentErrors     = describeCell("segment_errors_total", "Segments that failed on the cell.")
	poolConnections   = describeCell("pool_connections", "The cell's connections to its database.", "state")
	poolLimit         = describeCell("pool_limit", "The most connections that the cell may have.")
	poolWaiting       = describeCell("pool_waiting", "Work that waits for a connection.")
	serverConnections = describe("server_connections", "The process's connections to a PostgreSQL server.", "pg", "state")
	serverLimit       = describe("server_limit", "The most connections that the process may have to the server.", "pg")
	serverWaiting     = describe("server_waiting", "Work that waits for a connection to the server.", "pg")
	jobSlots          = describeCell("job_slots", "The cell's slots for segments of jobs.", "state")
	unfinished        = describeCell("changes_unfinished", "Changes that the cell has not finished, or has decided and others have not.", "waits_for")

	states = []grid.State{grid.StateUp, grid.StateDown, grid.StateBehind}
)

// metrics has a registry of its own, since a program that embeds a cell may use the default one.
func (s *server) metrics() http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}), collector{s})
	// A compressor would take more memory than all of an idle cell's own data.
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8, DisableCompression: true})
}

// collector reads the cells when it is scraped, so that their work pays nothing for it.
type collector struct{ *server }

// Describe sends nothing, which lets the metrics come and go with the cells.
func (collector) Describe(chan<- *prometheus.Desc) {}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	out := samples(metrics)
	out.gauge(buildInfo, 1, c.Version)
	for pg, use := range c.Servers() {
		out.gauge(serverConnections, use.Busy, pg, "busy")
		out.gauge(serverConnections, use.Open-use.Busy, pg, "idle")
		out.gauge(serverLimit, use.Limit, pg)
		out.gauge(serverWaiting, use.Waiting, pg)
	}
	seen := map[grid.Coord]bool{} // databases of two grids can have one place, and a repeated series fails the scrape
	for _, cell := range c.Cells() {
		m := cell.Node.Map()
		if m.Self == nil || seen[m.Self.At] {
			continue
		}
		seen[m.Self.At] = true
		out.cell(m, cell)
	}
	_, view := c.firstCell()
	if view == nil {
		return
	}
	counts := map[grid.State]int{}
	for _, member := range view.Members {
		state, _ := view.State(member)
		counts[state]++
	}
	for _, state := range states {
		out.gauge(gridCells, counts[state], string(state))
	}
}

type samples chan<- prometheus.Metric

func (out samples) gauge(desc *prometheus.Desc, value int, labels ...string) {
	out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
}

func (out samples) meter(seconds, errors *prometheus.Desc, meter *stats.Meter, cell string) {
	h := meter.Histogram()
	out <- prometheus.MustNewConstHistogram(seconds, h.Count, h.Seconds, h.AtMost, cell)
	out <- prometheus.MustNewConstMetric(errors, prometheus.CounterValue, float64(meter.Read().Errors), cell)
}

func (out samples) cell(m *grid.Map, c *Cell) {
	self := m.Self
	cell := fmt.Sprintf("%d,%d", self.At.X, self.At.Y)
	own, _ := m.State(self)
	for _, state := range states {
		if state == own {
			out.gauge(cellState, 1, cell, string(state))
		} else {
			out.gauge(cellState, 0, cell, string(state))
		}
	}
	cut := 0
	for _, d := range grid.Directions {
		if m.At(self.At.Step(d)) != nil && self.Links&(1<<d) == 0 {
			cut++
		}
	}
	out.gauge(cellLinks, bits.OnesCount32(self.Links), cell, "up")
	out.gauge(cellLinks, cut, cell, "cut")
	out.gauge(logicVersion, int(self.LogicVersion), cell)
	if self.SchemaVersion != "" {
		out.gauge(schemaVersion, 1, cell, self.SchemaVersion)
		out.gauge(migrationFailed, min(len(self.MigrationProblem), 1), cell)
	}
	out.meter(callSeconds, callErrors, &c.Stats.Calls, cell)
	out.meter(segmentSeconds, segmentErrors, &c.Stats.Segments, cell)
	pool := c.Stats.Sample().Pool
	out.gauge(poolConnections, pool.Busy, cell, "busy")
	out.gauge(poolConnections, pool.Open-pool.Busy, cell, "idle")
	out.gauge(poolLimit, pool.Limit, cell)
	out.gauge(poolWaiting, pool.Waiting, cell)
	for waitsFor, count := range countUnfinished(self.At, c.Unfinished()) {
		out.gauge(unfinished, count, cell, waitsFor)
	}
	busy, slots := c.Jobs.SlotUse()
	out.gauge(jobSlots, busy, cell, "busy")
	out.gauge(jobSlots, slots-busy, cell, "idle")
}

func countUnfinished(here grid.Coord, list []commit.Unfinished) map[string]int {
	counts, seen := map[string]int{"decision": 0, "repeat": 0, "admin": 0, "other_cells": 0}, map[commit.ID]bool{}
	for _, u := range list {
		switch own := u.Coordinator == ""; {
		case !own && u.Cell != here && !seen[u.ID]:
			counts["other_cells"]++
			seen[u.ID] = true
		case !own:
		case u.NeedsAdmin:
			counts["admin"]++
		case u.Committed:
			counts["repeat"]++
		default:
			counts["decision"]++
		}
	}
	return counts
}
