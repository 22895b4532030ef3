package sqlapi

import (
	"context"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/membership"
	"github.com/narugn/narugn/internal/service/transactions"
)

type configurationArgs struct {
	membership.Placement
	Address string  `json:"address"`
	Key     string  `json:"key"`
	Value   *string `json:"value"`
}

// bindConfiguration serves sql/configuration.sql.
func (e *Endpoint) bindConfiguration() {
	admin, members := operation{adminOnly: true, recordAs: transactions.KindConfiguration}, e.Membership
	bindAsk(e, "configure_cell", admin, func(ctx context.Context, _ *request, a configurationArgs) error {
		return members.Configure(ctx, a.Placement)
	})
	bindAsk(e, "api_connect", admin, func(ctx context.Context, r *request, a configurationArgs) error {
		return members.Connect(ctx, a.Address, r)
	})
	bindAsk(e, "remove_cell", operation{adminOnly: true, stops: true, recordAs: admin.recordAs}, func(ctx context.Context, _ *request, a configurationArgs) error {
		if a.At == nil {
			return grid.Faultf(grid.CodeBadParameter, "remove_cell needs a cell's coordinates")
		}
		at, err := grid.ParseCoord(*a.At)
		if err != nil {
			return err
		}
		return members.Remove(ctx, at)
	})
	bindAsk(e, "set_polygon", admin, func(ctx context.Context, _ *request, a configurationArgs) error {
		return members.SetPolygon(ctx, a.Polygon)
	})
	bindAsk(e, "set_tag", operation{adminOnly: true, inside: true, recordAs: admin.recordAs}, func(ctx context.Context, _ *request, a configurationArgs) error {
		return members.SetTag(ctx, a.Key, a.Value)
	})
	bindAsk(e, "release", operation{adminOnly: true, stops: true}, func(context.Context, *request, rpc.None) error {
		members.Release()
		return nil
	})
	bindAsk(e, "cells", operation{inside: true}, e.listCells)
	bindAsk(e, "places", operation{inside: true}, e.listPlaces)
}

// executeRescan is the cell functions rescan, which works with whatever it can reach, and new_server.
func (e *Endpoint) executeRescan(ctx context.Context, r *request, target grid.Target, a functionArgs) ([]grid.Report, error) {
	announces, output := a.Function == "new_server", a.outputs(r)
	if err := r.caller.RequireAdmin(a.Function); err != nil && announces {
		return nil, err
	}
	if announces && a.Target == nil {
		target = grid.Target{} // configuration has no target
	}
	found, err := e.Membership.Rescan(ctx, target, announces)
	reports := make([]grid.Report, len(found))
	for i, f := range found {
		if reports[i] = f.Report; announces && f.Outcome == grid.OK && err == nil {
			err = output(f.At, 1, "OK")
		}
		for z := 0; z < len(f.Neighbours) && !announces && err == nil; z++ {
			err = output(f.At, z+1, f.Neighbours[z].String())
		}
	}
	if err != nil {
		return reports, err
	}
	return reports, rpc.Conclude(e.Node.Map(), reports, r.caller.Partial || !announces, r)
}

// cellRow is a row of the view narugn.cells.
type cellRow struct {
	C            string            `json:"c"`
	Server       string            `json:"server"`
	State        grid.State        `json:"state"`
	Database     string            `json:"dbname"`
	Address      string            `json:"address,omitempty"`
	Connstr      string            `json:"connstr"`
	Tags         map[string]string `json:"tags"`
	Neighbours   []string          `json:"neighbours"`
	LogicVersion uint64            `json:"logic_version"`
	LastSeen     time.Time         `json:"last_seen,omitzero"`
	Problem      string            `json:"problem,omitempty"`
	SQLAddress   string            `json:"sql_address,omitempty"`
	HTTPAddress  string            `json:"http_address,omitempty"`
	Polygon      string            `json:"polygon"`
	// Stuck says that its last try to catch up failed. It is for adopt, and not in the view.
	Stuck bool `json:"stuck,omitempty"`
}

func (e *Endpoint) listCells(_ context.Context, r *request, _ rpc.None) error {
	m, now := e.Node.Map(), time.Now()
	for _, member := range m.Members {
		row := cellRow{
			C: member.At.String(), Server: member.GetServer().GetName(), Database: member.Database, Address: member.Address,
			Connstr: member.GetServer().GetConnstr(), Tags: member.Tags, Neighbours: []string{}, LogicVersion: member.LogicVersion,
			LastSeen: member.LastSeen, SQLAddress: member.SqlAddress, HTTPAddress: member.HttpAddress, Polygon: member.GetServer().GetPolygon(),
			Stuck: member.Behind != "" && !member.AwaitsSchema || member.AwaitsSchema && member.MigrationProblem != "",
		}
		if row.State, row.Problem = m.State(member); member.Reachable {
			row.LastSeen = now
		}
		if row.Tags == nil {
			row.Tags = map[string]string{}
		}
		for _, neighbour := range m.Neighbours(member) {
			row.Neighbours = append(row.Neighbours, neighbour.String())
		}
		if err := r.jsonRow(row); err != nil {
			return err
		}
	}
	return nil
}

// placeRow is a place that passes calls on, as "narugn status" draws it.
type placeRow struct {
	At     grid.Coord   `json:"at"`
	Relay  bool         `json:"relay"`
	Linked []grid.Coord `json:"linked"`
	Cuts   bool         `json:"cuts"`
}

func (e *Endpoint) listPlaces(_ context.Context, r *request, _ rpc.None) error {
	m := e.Node.Map()
	cuts := m.Cuts()
	for _, holder := range m.Holders() {
		if err := r.jsonRow(placeRow{holder.At, holder.Vacant, m.Linked(holder), slices.Contains(cuts, holder.At)}); err != nil {
			return err
		}
	}
	return nil
}
