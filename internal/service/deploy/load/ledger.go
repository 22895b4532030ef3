package load

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// ledger is what the last load wrote down for this one.
type ledger struct {
	inventory  map[string]bool // the keys of what it created
	properties map[string]bool // digests of those that its script set; nil if it did not note them
	respelt    map[string]string
	stored     []*storedState
}

// storedState is a row of narugn.logic_holding: State as this load found it, live or set aside.
type storedState struct {
	Kind       string   `json:"kind"`
	Name       string   `json:"name"`
	Schema     string   `json:"schema"`
	Definition string   `json:"definition"`
	Carry      string   `json:"carry"`
	SpentCarry string   `json:"spent_carry"`
	Partitions []string `json:"partitions"`
	OwnedBy    string   `json:"owned_by"`
	SetAsideBy *int64   `json:"set_aside_by"`

	object    *catalog.Object
	successor *state // nil if it is to be, or to stay, set aside
}

func (l *ledger) queueRead(batch *pgx.Batch) {
	batch.Queue("SELECT objects, respelt, properties FROM narugn.logic_inventory").QueryRow(func(row pgx.Row) error {
		keys, properties := []string{}, []string{}
		if err := row.Scan(&keys, &l.respelt, &properties); err != nil && !errors.Is(err, pgx.ErrNoRows) {
			return err
		}
		l.inventory, l.properties = setOf(keys), setOf(properties)
		return nil
	})
	batch.Queue("SELECT kind, name, schema, definition, carry, spent_carry, partitions, owned_by, set_aside_by FROM narugn.logic_holding ORDER BY kind DESC, name").
		Query(func(rows pgx.Rows) (err error) {
			l.stored, err = pgx.CollectRows(rows, pgx.RowToAddrOfStructByPos[storedState])
			return err
		})
}

// setOf returns nil for nil.
func setOf(texts []string) map[string]bool {
	if texts == nil {
		return nil
	}
	set := make(map[string]bool, len(texts))
	for _, text := range texts {
		set[text] = true
	}
	return set
}

func (l *ledger) find(kind, name string) *storedState {
	if i := slices.IndexFunc(l.stored, func(h *storedState) bool { return h.Kind == kind && h.Name == name }); i >= 0 {
		return l.stored[i]
	}
	return nil
}

// staysAside reports whether an old table or sequence is State, or a partition of State, that nothing inherits.
func (l *ledger) staysAside(o *catalog.Object) bool {
	return slices.ContainsFunc(l.stored, func(h *storedState) bool { return h.successor == nil && h.object == o.Root() })
}

// inherited reports whether an old table or sequence is State, or a partition of State, that the new Logic marks.
func (l *ledger) inherited(o *catalog.Object) bool {
	return slices.ContainsFunc(l.stored, func(h *storedState) bool { return h.successor != nil && h.object == o.Root() })
}

// record writes the ledger for the next load.
func (a *attempt) record(ctx context.Context, p *plan, respelt map[string]string) error {
	properties, err := a.finishSchema(ctx)
	if err != nil {
		return err
	}
	var batch pgx.Batch
	batch.Queue(`INSERT INTO narugn.logic_inventory (objects, respelt, properties) VALUES (coalesce($1::text[], '{}'), $2, $3)
		ON CONFLICT (only_row) DO UPDATE SET objects = excluded.objects, respelt = excluded.respelt, properties = excluded.properties`,
		slices.Sorted(maps.Keys(a.fresh)), respelt, properties)
	batch.Queue("DELETE FROM narugn.logic_holding")
	if stored := a.nextStored(); len(stored) > 0 {
		batch.Queue("INSERT INTO narugn.logic_holding SELECT * FROM json_populate_recordset(NULL::narugn.logic_holding, $1)", stored)
	}
	for schema, names := range a.disposable(p) {
		batch.Queue(`INSERT INTO narugn.logic_retired AS r VALUES ($1, $2)
			ON CONFLICT (schema) DO UPDATE SET disposable = r.disposable || excluded.disposable, swept = false`, schema, names)
	}
	return a.conn.SendBatch(ctx, &batch).Close()
}

func (a *attempt) nextStored() []storedState {
	partitions := map[*catalog.Object][]string{}
	for _, o := range a.graph.Objects {
		if a.isNew[o] && o.Root() != o {
			partitions[o.Root()] = append(partitions[o.Root()], o.Name)
		}
	}
	var next []storedState
	for _, s := range a.state {
		h := storedState{Kind: kindOf(s.object), Name: s.object.Name, Schema: logicSchema, Definition: s.definition, Carry: s.carry, OwnedBy: ownerOf(s.object)}
		// A table that begins in the form that the carry gives has no more need of it than one that it has run on.
		if h.SpentCarry = s.carry; s.prior != nil && s.prior.Definition != "" && !s.usesCarry() {
			h.SpentCarry = s.prior.SpentCarry
		}
		h.Partitions = append([]string{}, partitions[s.object]...)
		next = append(next, h)
	}
	for _, h := range a.ledger.stored {
		if h.successor != nil {
			continue
		}
		if next = append(next, *h); h.SetAsideBy == nil {
			next[len(next)-1].SetAsideBy = new(int64(a.version))
		}
	}
	return next
}

// disposable names, by schema, the old tables and sequences whose contents have been inherited or were never State.
func (a *attempt) disposable(p *plan) map[string][]string {
	names := map[string][]string{a.initial.retired: {}}
	for _, o := range a.graph.Objects {
		if o.Kind != catalog.Table && o.Kind != catalog.Sequence || p.keep[o] || a.isUsers(o) {
			continue
		}
		if a.ledger.inherited(o) || a.isOld[o] && !a.ledger.staysAside(o) {
			names[o.Schema] = append(names[o.Schema], o.Name)
		}
	}
	return names
}
