package migrate

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// Kind is what a rollout does.
type Kind string

// The kinds. Only Up goes on without its caller.
const (
	Up       Kind = "up"
	Down     Kind = "down"
	Baseline Kind = "baseline"
)

// State is how a rollout stands.
type State string

// The states.
const (
	StateRunning State = "running"
	StateDone    State = "done"
	StateFailed  State = "failed"
	StateStopped State = "stopped"
	// StateReplaced has left the rest of its cells to a later rollout.
	StateReplaced State = "replaced"
)

// rollout is one run of "narugn migrate", as it is stored.
type rollout struct {
	ID commit.ID `json:"id"`
	// Number is higher for each later one.
	Number    uint64          `json:"number"`
	At        time.Time       `json:"at"`
	Role      string          `json:"role"`
	Kind      Kind            `json:"kind"`
	Target    string          `json:"target"`
	Goal      folder.Version  `json:"goal"`
	State     State           `json:"state"`
	Folder    string          `json:"folder,omitempty"`
	Ledger    ledgerName      `json:"ledger"`
	Settings  caller.Settings `json:"settings,omitempty"`
	Parallel  int             `json:"parallel,omitempty"`
	KeepGoing bool            `json:"keep_going,omitempty"`
	Cells     []*share        `json:"cells,omitempty"`
	// Standard says that it was the last to bring the whole grid's ledger to its goal, which a new cell then gets.
	Standard bool `json:"standard,omitempty"`
	// Since is the number of the ledger's first standard. A new cell gets the ledgers in that order.
	Since uint64 `json:"since,omitempty"`
	// Recorded says that its end is in the record of changes.
	Recorded bool `json:"recorded,omitempty"`
	// Next is the rollout to the same goal that has taken over all that this one had left to do.
	Next commit.ID `json:"next,omitempty"`

	// watched is when its caller last asked about it.
	watched time.Time
	// active says that it has more to do than to wait for cells that are down.
	active bool
}

// share is one cell's part in a rollout.
type share struct {
	ID string `json:"id"`
	Cell
	// Goal is the rollout's, unless the cell has been taken down since.
	Goal   folder.Version `json:"goal"`
	Canary bool           `json:"canary,omitempty"`

	tries     int
	notBefore time.Time
	// lostAt is since when its orders have had no answer.
	lostAt time.Time
}

// MarshalJSON leaves a cell's own error out. It can quote the tenant's data, and rollouts are stored in other tenants' databases.
func (s *share) MarshalJSON() ([]byte, error) {
	type plain share
	stored := plain(*s)
	if s.Problem != nil && s.Outcome == Failed {
		stored.Problem = &Problem{File: s.Problem.File, Line: s.Problem.Line, Code: s.Problem.Code, Message: "it has failed, and \"narugn migrate status\" says why"}
	}
	return json.Marshal(stored)
}

// owed reports whether the cell has yet to be brought to its goal.
func (s *share) owed() bool {
	return s.Outcome == Queued || s.Outcome == Waiting || s.Outcome == Unreachable
}

func (s *share) skip(why string) {
	s.Outcome, s.Problem = Skipped, &Problem{Message: why}
}

// member returns the cell on the map, or nil.
func (s *share) member(m *grid.Map) *grid.Member {
	if member := m.At(s.At); member != nil && member.Id == s.ID {
		return member
	}
	return nil
}

func (r *rollout) has(holds func(*share) bool) bool { return slices.ContainsFunc(r.Cells, holds) }

// end starts no more cells.
func (r *rollout) end(state State, why string) {
	r.State = state
	for _, s := range r.Cells {
		if s.owed() {
			s.skip(why)
		}
	}
}

// yieldTo lets a later rollout of the same ledger decide about the cells that both have. One that goes down caps what they are owed, so
// that a cell which has missed both ends no higher than the others.
func (r *rollout) yieldTo(later *rollout) {
	if r.State != StateRunning || later.Kind == Baseline || later.Ledger != r.Ledger {
		return
	}
	const why = "a later rollout has taken over"
	taken := map[string]bool{}
	for _, s := range later.Cells {
		taken[s.ID] = true
	}
	takes := func(s *share) bool { return s.owed() && taken[s.ID] }
	if later.Kind == r.Kind && later.Goal == r.Goal && !r.has(func(s *share) bool { return s.owed() && !taken[s.ID] }) {
		r.Next = later.ID
	}
	if r.has(func(s *share) bool { return takes(s) && s.Canary }) {
		r.end(StateReplaced, why) // its canaries can no longer prove anything
	}
	for _, s := range r.Cells {
		if takes(s) && r.Kind == Up && later.Kind == Down {
			s.Goal = min(s.Goal, later.Goal)
		} else if takes(s) {
			s.skip(why)
		}
	}
	if !r.has((*share).owed) {
		r.State = StateReplaced
	}
}

// coversGrid reports whether every cell that has joined has the rollout's goal, or was in it and is down.
// Alone says that the grid has no other ledger.
func (r *rollout) coversGrid(m *grid.Map, alone bool) bool {
	shares := make(map[string]*share, len(r.Cells))
	for _, s := range r.Cells {
		shares[s.ID] = s
	}
	goal := r.Goal.String()
	return r.has(func(s *share) bool { return s.Outcome == OK && s.Version == goal }) && !slices.ContainsFunc(m.Members, func(member *grid.Member) bool {
		switch s := shares[member.Id]; {
		case isNew(member):
			return false
		case s == nil:
			version, named := r.Ledger.versionIn(member.SchemaVersion)
			return version != goal || !named && !alone
		case s.Outcome == OK:
			return s.Version != goal
		default:
			return s.Outcome == Failed || s.Goal != r.Goal || isUp(m, member)
		}
	})
}

func (r *rollout) orderFor(s *share, leader grid.Coord) order {
	return order{
		Rollout: r.ID, Number: r.Number, Kind: r.Kind, Goal: s.Goal, Role: r.Role, Target: r.Target, Settings: r.Settings,
		Cell: s.ID, Folder: r.Folder, Ledger: r.Ledger, Leader: leader, Unasked: !r.isWatched(),
	}
}

// watchedFor is how long after its caller's last question a rollout is taken to have one.
const watchedFor = 3 * time.Second

func (r *rollout) isWatched() bool { return time.Since(r.watched) < watchedFor }

// Progress is how far a rollout has come.
type Progress struct {
	ID    commit.ID `json:"id"`
	Kind  Kind      `json:"kind"`
	Goal  string    `json:"goal"`
	State State     `json:"state"`
	At    time.Time `json:"at"`
	// Active is false once it has ended, or only waits for cells that are down.
	Active bool `json:"active"`

	Total  int `json:"total"`
	Done   int `json:"done"` // with those that have failed
	Failed int `json:"failed"`
	Owed   int `json:"owed"`
	// Blocked counts those of the owed that have met a lock.
	Blocked int `json:"blocked"`
	// AtWork are the cells that are being migrated now.
	AtWork []grid.Coord `json:"at_work"`
	// WaitingFor is what one of the cells waits for, if any does.
	WaitingFor string `json:"waiting_for,omitempty"`
	// Cells are given only to the caller of a rollout that is no longer active.
	Cells []Cell `json:"cells,omitempty"`
}
