package migrate

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// ledgerName is how the grid knows a ledger, whose schema can differ between cells. Folders with different ones are independent.
type ledgerName string

func ledgerOf(f *folder.Folder) ledgerName {
	return ledgerName(strings.TrimPrefix(f.Ledger, "public."))
}

// ledgerTables returns where a folder's ledger may be: on the search path or, since a migration may change that, where it last was.
func (s *Service) ledgerTables(f *folder.Folder) []string {
	if last := s.getState()[ledgerOf(f)]; last.Table == f.Ledger {
		return []string{f.Ledger, last.Schema + "." + last.Table}
	}
	return []string{f.Ledger}
}

// state is what a cell remembers from its visits. It spares the map and the page a look at the ledgers. It is replaced, and never changed.
type state map[ledgerName]ledgerState

type ledgerState struct {
	Version string `json:"version,omitempty"`
	// Fits is the hash of a folder that the database had nothing to hold against at that version, and Schema and Table are where the ledger was.
	Fits   string `json:"fits,omitempty"`
	Schema string `json:"schema,omitempty"`
	Table  string `json:"table,omitempty"`
	// Number is that of the last rollout to change the database, and SeenBy that of the first to find it at this version.
	// A ledger that only a status has come across has neither.
	Number  uint64   `json:"number,omitempty"`
	SeenBy  uint64   `json:"seen_by,omitempty"`
	Problem *Problem `json:"problem,omitempty"`
	// Down says that the problem was met on the way down.
	Down bool `json:"down,omitempty"`
}

func (st state) names() []ledgerName { return slices.Sorted(maps.Keys(st)) }

// version is the cell's on the map: "19" or, with several ledgers, "data=2 schema_migrations=19".
func (st state) version() string {
	var parts []string
	for _, name := range st.names() {
		if len(st) == 1 {
			return st[name].Version
		}
		parts = append(parts, string(name)+"="+st[name].Version)
	}
	return strings.Join(parts, " ")
}

// versionIn picks this ledger's version out of a cell's. A cell with one ledger does not say which that is.
func (name ledgerName) versionIn(version string) (picked string, named bool) {
	if !strings.Contains(version, "=") {
		return version, false
	}
	_, rest, _ := strings.Cut(" "+version, " "+string(name)+"=")
	picked, _, _ = strings.Cut(rest, " ")
	return picked, true
}

// editState changes a copy of the state, and puts that on the map. The edit runs with the lock held.
func (s *Service) editState(edit func(state)) state {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := state{}
	maps.Copy(next, s.state)
	edit(next)
	s.state = next
	problem := s.noSchema
	for _, name := range next.names() {
		// Whoever waits for a new cell hears only this, so a refusal comes with its remedy.
		if p := next[name].Problem; p != nil && p.Refused {
			problem = p.Error() + ". " + p.Hint
		} else if p != nil {
			problem = p.Error()
		}
	}
	s.Node.Publish(func(r *wire.Record) { r.SchemaVersion, r.MigrationProblem = next.version(), problem })
	return next
}

func (s *Service) getState() state {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.state
}

// observe takes a version that has only been read. If it is new, the tool has been at work.
func (s *Service) observe(name ledgerName, version string) {
	s.editState(func(st state) {
		if last, known := st[name]; last.Version != version && (known || len(st) == 0) {
			st[name] = ledgerState{Version: version, Schema: last.Schema, Table: last.Table, Number: last.Number, SeenBy: last.SeenBy}
		}
	})
}

// serveState leaves the problems out, which can quote a tenant's data.
func (s *Service) serveState(context.Context, rpc.None) (state, error) {
	st := maps.Clone(s.getState())
	for name, l := range st {
		l.Problem = nil
		st[name] = l
	}
	return st, nil
}

// Ledgers returns the tables, as SCHEMA.TABLE, that have been a rollout's ledger on any cell that is up. It reads no database.
func (s *Service) Ledgers(ctx context.Context) (tables []string) {
	for _, a := range stateOp.Ask(ctx, s.Node, s.Node.Map().Places(), rpc.None{}) {
		for _, l := range a.Value {
			if table := l.Schema + "." + l.Table; l.Table != "" && !slices.Contains(tables, table) {
				tables = append(tables, table)
			}
		}
	}
	return tables
}
