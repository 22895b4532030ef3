package web

import (
	"net/http"
	"slices"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/jobs"
	"github.com/narugn/narugn/internal/service/migrate"
)

// snapshot is grid.json: all that the page draws.
type snapshot struct {
	Version string `json:"version"`
	// Refresh is how long to wait before asking again.
	Refresh time.Duration `json:"refresh"`
	// Notice says why there are no cells.
	Notice   string            `json:"notice,omitempty"`
	From     place             `json:"from"`
	Logic    uint64            `json:"logic"`
	Servers  []serverSnapshot  `json:"servers"`
	Cells    []cellSnapshot    `json:"cells"`
	Relays   []placeSnapshot   `json:"relays"`
	Jobs     []jobSnapshot     `json:"jobs"`
	Rollouts []rolloutSnapshot `json:"rollouts,omitempty"`
}

// place is x, then y.
type place [2]int32

func placeOf(at grid.Coord) place { return place{at.X, at.Y} }

type serverSnapshot struct {
	Name    string       `json:"name"`
	Corners [][2]float64 `json:"corners"`
}

// placeSnapshot is a cell's place or a relay's.
type placeSnapshot struct {
	At place `json:"at"`
	// Right and Above are the links to the next x and the next y.
	Right linkState `json:"right,omitempty"`
	Above linkState `json:"above,omitempty"`
}

func snapshotOf(m *grid.Map, at grid.Coord) placeSnapshot {
	towards := func(x, y int32) linkState { return linkBetween(m.Holder(at), m.Holder(grid.Coord{X: x, Y: y})) }
	return placeSnapshot{placeOf(at), towards(at.X+1, at.Y), towards(at.X, at.Y+1)}
}

type cellSnapshot struct {
	placeSnapshot
	Server   int               `json:"server"` // an index into Servers
	Database string            `json:"database"`
	Address  string            `json:"address"`
	State    grid.State        `json:"state"`
	Problem  string            `json:"problem,omitempty"`
	LastSeen time.Time         `json:"last_seen,omitzero"`
	Logic    uint64            `json:"logic"`
	Tags     map[string]string `json:"tags,omitempty"`
	// Schema is the last migration that the cell is known to have, and MigrationProblem why the next has failed.
	Schema           string `json:"schema,omitempty"`
	MigrationProblem string `json:"migration_problem,omitempty"`
	// Figures are missing if the cell did not answer.
	Figures *figures `json:"figures,omitempty"`
}

type jobSnapshot struct {
	jobs.Brief
	Home   place   `json:"home"`
	AtWork []place `json:"at_work"`
}

type rolloutSnapshot struct {
	migrate.Progress
	AtWork []place `json:"at_work"`
}

func placesOf(cells []grid.Coord) []place {
	places := make([]place, len(cells))
	for i, at := range cells {
		places[i] = placeOf(at)
	}
	return places
}

type linkState string

const (
	noLink  linkState = ""
	linkUp  linkState = "up"
	linkCut linkState = "cut"
	// linkUnknown lies between two cells that are both out of reach.
	linkUnknown linkState = "unknown"
)

func (s *server) serveGrid(w http.ResponseWriter, r *http.Request) {
	from, m := s.firstCell()
	view := snapshot{Version: s.Version, Refresh: refreshInterval(0), Servers: []serverSnapshot{}, Cells: []cellSnapshot{}, Relays: []placeSnapshot{}, Jobs: []jobSnapshot{}}
	if from == nil {
		view.Notice = s.notReady()
	} else {
		view.fill(m, s.figures(from, m))
		asker := viewer(r, from)
		view.Jobs = slices.DeleteFunc(view.Jobs, func(job jobSnapshot) bool { return !asker.Controls(job.Submitter) })
	}
	writeJSON(w, view)
}

func (view *snapshot) fill(m *grid.Map, all map[grid.Coord]figures) {
	view.From, view.Logic, view.Refresh = placeOf(m.Self.At), m.Logic.Number, refreshInterval(len(m.Members))
	servers := map[string]int{}
	for _, member := range m.Members {
		if m.At(member.At) != member {
			continue // a second claim to one place has nowhere to be drawn
		}
		id := member.GetServer().GetId()
		if _, drawn := servers[id]; !drawn {
			servers[id] = len(view.Servers)
			polygon, _ := grid.ParsePolygon(m.Server(id).GetPolygon()) // it was checked when it was set
			view.Servers = append(view.Servers, serverSnapshot{m.Server(id).GetName(), polygon.Corners()})
		}
		cell := cellSnapshot{
			placeSnapshot: snapshotOf(m, member.At), Server: servers[id], Database: member.Database, Address: member.Address,
			LastSeen: member.LastSeen, Logic: member.LogicVersion, Tags: member.Tags,
			Schema: member.SchemaVersion, MigrationProblem: member.MigrationProblem,
		}
		cell.State, cell.Problem = m.State(member)
		if f, answered := all[member.At]; answered && member.Reachable {
			view.addJobs(cell.At, f.Jobs)
			for _, progress := range f.Rollouts {
				view.Rollouts = append(view.Rollouts, rolloutSnapshot{progress, placesOf(progress.AtWork)})
			}
			f.Jobs = nil
			cell.Figures = &f
		}
		view.Cells = append(view.Cells, cell)
	}
	for _, relay := range m.Relays {
		if m.At(relay.At) == nil {
			view.Relays = append(view.Relays, snapshotOf(m, relay.At))
		}
	}
}

func (view *snapshot) addJobs(home place, briefs []jobs.Brief) {
	for _, brief := range briefs {
		view.Jobs = append(view.Jobs, jobSnapshot{Brief: brief, Home: home, AtWork: placesOf(brief.AtWork)})
	}
}

// linkBetween takes both ends' word, since a dead cell's last record still lists its links.
func linkBetween(a, b *grid.Member) linkState {
	if b == nil {
		return noLink
	}
	claims := func(from, to *grid.Member) bool {
		d, _ := from.At.Towards(to.At)
		return from.Reachable && from.Links&(1<<d) != 0
	}
	switch {
	case claims(a, b) && claims(b, a):
		return linkUp
	case a.Reachable || b.Reachable:
		return linkCut
	}
	return linkUnknown
}
