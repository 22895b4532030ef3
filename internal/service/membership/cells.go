package membership

import (
	"context"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/door"
)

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
}

func (s *Service) handleCells() {
	door.HandleJSON(s.Door, "cells", door.Op{Inside: true}, func(context.Context, *door.Request, struct{}) ([]cellRow, error) {
		m, now := s.Node.Map(), time.Now()
		var rows []cellRow
		for _, member := range m.Members {
			row := cellRow{
				C: member.At.String(), Server: member.GetServer().GetName(), Database: member.Database, Address: member.Address,
				Connstr: member.GetServer().GetConnstr(), Tags: member.Tags, Neighbours: []string{}, LogicVersion: member.LogicVersion,
				LastSeen: member.LastSeen, SQLAddress: member.SqlAddress, HTTPAddress: member.HttpAddress, Polygon: member.GetServer().GetPolygon(),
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
			rows = append(rows, row)
		}
		return rows, nil
	})
}
