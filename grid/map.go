package grid

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/narugn/narugn/grid/wire"
)

// MaxCells bounds a grid.
const MaxCells = 10_000

// Map is what one cell knew of the grid at one moment. Nothing in it may be changed.
type Map struct {
	Members []*Member // in order of place
	Self    *Member   // nil while the cell has no place
	// Logic is the newest version that any cell is known to have had.
	Logic LogicVersion

	// Relays are the vacant places that pass calls on, in order.
	Relays []*Member

	cutOff   []*Member
	places   []Coord
	joined   []Coord       // the places of the cells that calls with no target go to
	all      []*Member     // the members, and then the relays
	index    map[Coord]int // of the cell at each place, in all
	stations map[Coord]int // of whatever passes calls on there
	paths    *paths        // only under the host's lock
}

// paths are the shortest ones from a map's own cell.
type paths struct {
	parents []int // each station's step towards Self
	toAll   route // the tree that reaches every cell that can be reached, once a call has needed it
}

// LogicVersion names one version of Logic. The zero value is no Logic.
type LogicVersion struct {
	Number uint64
	Hash   string
}

// LogicOf returns the Logic that a record declares.
func LogicOf(r *wire.Record) LogicVersion { return LogicVersion{r.GetLogicVersion(), r.GetLogicHash()} }

// Member is one cell on the map.
type Member struct {
	*wire.Record
	At        Coord
	Reachable bool      // some chain of live links leads to it
	LastSeen  time.Time // when it stopped being reachable; zero if it is, or has never been
}

// State is how a cell is doing.
type State string

// The states of a cell.
const (
	StateUp     State = "up"
	StateDown   State = "down"
	StateBehind State = "behind"
)

func newMap(self string, records map[string]*wire.Record, previous *Map) *Map {
	m := &Map{index: make(map[Coord]int, len(records))}
	members := make([]Member, 0, len(records))
	for _, r := range records {
		if r.GetRemoved() || r.GetVacant() && r.GetBoot() == 0 {
			continue
		}
		members = append(members, Member{Record: r, At: At(r)})
		if member := &members[len(members)-1]; r.GetVacant() {
			m.Relays = append(m.Relays, member)
		} else {
			m.Members = append(m.Members, member)
		}
	}
	byPlace := func(a, b *Member) int {
		if order := a.At.Compare(b.At); order != 0 {
			return order
		}
		return cmp.Compare(a.Id, b.Id)
	}
	slices.SortFunc(m.Members, byPlace)
	slices.SortFunc(m.Relays, byPlace)
	for i, member := range m.Members {
		if m.places = append(m.places, member.At); !member.Joining {
			m.joined = append(m.joined, member.At)
		}
		// Two cells claim one place only if they were configured at the same moment.
		if rival, taken := m.index[member.At]; !taken || member.Id == self ||
			m.Members[rival].Id != self && m.Members[rival].Links == 0 && member.Links != 0 {
			m.index[member.At] = i
		}
	}
	// A cell that runs retires the relay at its place, so where there are both, the relay is the living one.
	if m.all, m.stations = slices.Concat(m.Members, m.Relays), m.index; len(m.Relays) > 0 {
		m.stations = maps.Clone(m.index)
		for i, relay := range m.Relays {
			m.stations[relay.At] = len(m.Members) + i
		}
	}
	i := slices.IndexFunc(m.all, func(member *Member) bool { return member.Id == self })
	if i < 0 {
		return m
	}
	m.Self, m.stations[m.all[i].At] = m.all[i], i
	parents, now := m.search(nil), time.Now()
	for i, member := range m.all {
		if member.Reachable = parents[i] != noPath; member.Reachable {
			continue
		}
		if member.KeepsPlace && !member.Vacant && member.Address != m.Self.Address && !slices.ContainsFunc(m.cutOff, func(other *Member) bool {
			return other.Address == member.Address && other.GetServer().GetId() == member.GetServer().GetId()
		}) {
			m.cutOff = append(m.cutOff, member)
		}
		if before := previous.At(member.At); before != nil && before.Id == member.Id {
			if member.LastSeen = before.LastSeen; before.Reachable {
				member.LastSeen = now
			}
		}
	}
	m.cutOff = slices.DeleteFunc(m.cutOff, func(lost *Member) bool {
		return slices.ContainsFunc(m.Members, func(other *Member) bool { return other.Reachable && other.Address == lost.Address })
	})
	m.Logic = newestLogic(m.Members)
	return m
}

// seenFrom returns the same map for another of the places that it reaches.
func (m *Map) seenFrom(at Coord) *Map {
	seen := *m
	seen.Self, seen.paths = m.Holder(at), nil
	return &seen
}

// Holder returns the cell or the relay that passes calls on at a place, or nil.
func (m *Map) Holder(c Coord) *Member {
	if i, ok := m.stations[c]; ok {
		return m.all[i]
	}
	return nil
}

// CutOffKeepers returns one cell of each process that keeps its server's places and cannot be reached.
func (m *Map) CutOffKeepers() []*Member { return m.cutOff }

// Joined returns the places of the cells that a call with no target goes to, in order, which the caller must not change.
func (m *Map) Joined() []Coord { return m.joined }

// OnePerProcess returns the place of one cell for each map that the reachable cells keep. News that those have, all have.
func (m *Map) OnePerProcess() (cells []Coord) {
	type sharers struct {
		process uint64
		server  string
	}
	seen := map[sharers]bool{}
	for _, member := range m.Members {
		if key := (sharers{member.Process, member.GetServer().GetId()}); member.Reachable && !seen[key] {
			seen[key], cells = true, append(cells, member.At)
		}
	}
	return cells
}

// NewestLogic picks from the versions that some cells have: the highest number, then the one that more have, then the higher hash.
func NewestLogic(versions []LogicVersion) LogicVersion {
	var newest LogicVersion
	holders := map[LogicVersion]int{}
	for _, v := range versions {
		holders[v]++
		if cmp.Or(cmp.Compare(v.Number, newest.Number), cmp.Compare(holders[v], holders[newest]), cmp.Compare(v.Hash, newest.Hash)) > 0 {
			newest = v
		}
	}
	return newest
}

func newestLogic(members []*Member) LogicVersion {
	versions := make([]LogicVersion, len(members))
	for i, member := range members {
		versions[i] = LogicOf(member.Record)
	}
	return NewestLogic(versions)
}

// At returns the cell at a place, or nil.
func (m *Map) At(c Coord) *Member {
	if i, ok := m.index[c]; ok {
		return m.Members[i]
	}
	return nil
}

// Name returns the cell's place and its database, for a message: (2,3) acme.
func (m *Member) Name() string {
	switch {
	case m.Database == "":
		return m.At.String()
	case strings.ContainsFunc(m.Database, func(r rune) bool { return r <= ' ' || strings.ContainsRune(`,:"()`, r) }):
		return m.At.String() + " " + strconv.Quote(m.Database)
	}
	return m.At.String() + " " + m.Database
}

// Name is [Member.Name] for the cell at a place, if there is one.
func (m *Map) Name(at Coord) string {
	if member := m.At(at); member != nil {
		return member.Name()
	}
	return at.String()
}

// Names lists cells for a message.
func (m *Map) Names(cells []Coord) string {
	names := make([]string, len(cells))
	for i, at := range cells {
		names[i] = m.Name(at)
	}
	return strings.Join(names, ", ")
}

// Places returns every cell's place, in order, which the caller must not change.
func (m *Map) Places() []Coord { return m.places }

// Linked returns the places of the cells and relays that a cell or a relay has live links to.
func (m *Map) Linked(member *Member) []Coord {
	linked := []Coord{}
	for _, d := range Directions {
		if member.Reachable && member.Links&(1<<d) != 0 && m.Holder(member.At.Step(d)) != nil {
			linked = append(linked, member.At.Step(d))
		}
	}
	slices.SortFunc(linked, Coord.Compare)
	return linked
}

// Neighbours returns the places of the cells that a member has live links to.
func (m *Map) Neighbours(member *Member) []Coord {
	return slices.DeleteFunc(m.Linked(member), func(at Coord) bool { return m.At(at) == nil })
}

// Holders returns the cell or the relay that passes calls on at each place, in no order.
func (m *Map) Holders() []*Member {
	holders := make([]*Member, 0, len(m.stations))
	for _, i := range m.stations {
		holders = append(holders, m.all[i])
	}
	return holders
}

// State says how a member is doing and, unless it is up, why.
func (m *Map) State(member *Member) (State, string) {
	switch {
	case m.At(member.At) != member:
		return StateDown, fmt.Sprintf("another cell has the place %v; remove_cell removes this one", member.At)
	case !member.Reachable:
		return StateDown, m.whyUnreachable(member.At) + m.awaited(member)
	case member.Problem != "":
		return StateDown, member.Problem + m.awaited(member)
	case member.Unfinished != "":
		return StateBehind, member.Unfinished
	case member.AwaitsSchema:
		return StateBehind, cmp.Or(member.MigrationProblem, "it is new, and is getting the grid's schema")
	case LogicOf(member.Record) != m.Logic:
		return StateBehind, cmp.Or(member.Behind, fmt.Sprintf("it has Logic version %d and is catching up with version %d", member.LogicVersion, m.Logic.Number))
	case member.Joining:
		return StateBehind, cmp.Or(member.Behind, "it is new, and is catching up")
	}
	return StateUp, ""
}

// awaited says how many committed changes wait for a cell that is down, if any do.
func (m *Map) awaited(member *Member) string {
	var changes uint32
	for _, other := range m.Members {
		if other.Reachable {
			changes += other.Awaits[member.Id]
		}
	}
	if changes == 0 {
		return ""
	}
	return fmt.Sprintf("; committed changes that it has yet to finish: %d", changes)
}

func (m *Map) whyUnreachable(c Coord) string {
	if relay := m.Holder(c); relay != nil && relay.Vacant && relay.Reachable {
		return cmp.Or(relay.Problem, "its process is not serving its database")
	}
	why := "no chain of running cells leads to it"
	for _, d := range Directions {
		neighbour := m.Holder(c.Step(d))
		if neighbour == nil || !neighbour.Reachable {
			continue
		}
		back, _ := neighbour.At.Towards(c)
		if refusal := neighbour.Refusals[uint32(back)]; refusal != "" {
			return fmt.Sprintf("cell %v cannot link to it: %s", m.Name(neighbour.At), refusal)
		}
		why = "its process does not answer its neighbours"
	}
	return why
}

// Server returns the newest description of a server that any of its cells carries.
func (m *Map) Server(id string) *wire.Server {
	var newest *wire.Server
	for _, member := range m.Members {
		if s := member.GetServer(); s.GetId() == id && (newest == nil || supersedes(s, newest)) {
			newest = s
		}
	}
	return newest
}

func supersedes(a, b *wire.Server) bool {
	return cmp.Or(cmp.Compare(a.GetVersion(), b.GetVersion()), cmp.Compare(a.GetPolygon(), b.GetPolygon())) > 0
}
