package transactions

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
)

// State is how far a change has come.
type State string

// The states of a change.
const (
	InDoubt    State = "in_doubt"  // some cell does not know the decision
	Finishing  State = "finishing" // it is committed, and some cell has yet to finish it
	Committed  State = "committed"
	RolledBack State = "rolled_back"
	Abandoned  State = "abandoned" // an admin has left some cell without it
	// Partial is work that each cell commits by itself, and that not all have.
	Partial State = "partial"
	// Unknown is a change that no cell that answers has a record of, while others do not answer.
	Unknown State = "unknown"
)

// Summary is one change, as the cells that answer know it.
type Summary struct {
	ID         commit.ID `json:"id"`
	At         time.Time `json:"at"`
	Role       string    `json:"role,omitempty"`
	Kind       string    `json:"kind,omitempty"`
	SQL        string    `json:"sql,omitempty"`
	Target     string    `json:"target,omitempty"`
	State      State     `json:"state"`
	WaitingFor []string  `json:"waiting_for"`
	NeedsAdmin bool      `json:"needs_admin"`
	Reason     string    `json:"reason,omitempty"`
}

// List returns the changes that are unfinished, oldest first. Given an id, it returns that change however it has ended.
func (s *Service) List(ctx context.Context, only commit.ID) []Summary {
	m, byID := s.node.Map(), map[commit.ID]*Summary{}
	if only != "" {
		byID[only] = &Summary{ID: only, At: only.Time(), State: RolledBack, WaitingFor: []string{}}
	}
	for _, u := range s.AllUnfinished(ctx) {
		if only != "" && u.ID != only {
			continue
		}
		c := byID[u.ID]
		if c == nil || len(c.WaitingFor) == 0 {
			c = &Summary{ID: u.ID, At: u.ID.Time(), Role: u.Role, Kind: u.Kind, Target: u.Target, State: InDoubt}
			byID[u.ID] = c
		}
		if c.WaitingFor, c.NeedsAdmin = append(c.WaitingFor, u.Cell.String()), c.NeedsAdmin || u.NeedsAdmin; u.Committed {
			c.State = Finishing
		}
		if !strings.Contains(c.Reason, u.Why) {
			c.Reason = strings.TrimPrefix(fmt.Sprintf("%s; cell %s: %s", c.Reason, m.Name(u.Cell), u.Why), "; ")
		}
	}
	ids := slices.Sorted(maps.Keys(byID))
	if len(ids) == 0 {
		return nil
	}
	var silent []grid.Coord
	for _, answer := range s.records(ctx, ids) {
		if answer.Outcome != grid.OK {
			silent = append(silent, answer.At)
		}
		for _, r := range answer.Value {
			byID[r.ID].add(r)
		}
	}
	if c := byID[only]; c != nil && c.State == RolledBack && c.Kind == "" {
		if c.Reason = "no cell has a record of it"; len(silent) > 0 {
			c.State, c.Reason = Unknown, "no answer from "+m.Names(silent)
		} else if time.Since(c.At) > KeptFor {
			c.State = Unknown
		}
	}
	list := make([]Summary, len(ids))
	for i, id := range ids {
		list[i] = *byID[id]
	}
	return list
}

func (c *Summary) add(r Record) {
	c.Role, c.Kind, c.SQL, c.Target = cmp.Or(c.Role, r.Role), cmp.Or(c.Kind, r.Kind), cmp.Or(c.SQL, r.SQL), cmp.Or(c.Target, r.Target)
	switch unfinished := len(c.WaitingFor) > 0; {
	case r.State == Committed && unfinished:
		c.State = Finishing
	case unfinished:
	case r.State == Abandoned || r.State == Partial:
		c.State = r.State
	case r.State == Committed && c.State == RolledBack:
		c.State = Committed
	}
}
