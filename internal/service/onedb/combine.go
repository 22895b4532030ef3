package onedb

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/calls"
)

// Gathered rows reach the database as arrays, which it holds in memory, or else in temporary tables.
const (
	// arrayBytes is the most that goes as arrays where there can be such tables, and the other two are where there cannot.
	arrayBytes       = 48 << 20
	maxArrayBytes    = 256 << 20
	maxInChangeBytes = 48 << 20
	// indexedRows is the count from which rows that are read again and again are worth a table and an index.
	indexedRows = 500
	// With so many steps and rows, the order of joins matters, and PostgreSQL needs a table's statistics to choose it.
	orderedSteps, orderedRows = 4, 5000
	// smallBytes is the size below which parameters are simply copied.
	smallBytes = 32 << 10
)

// combine gathers a program's rows, and gives a sink what this cell's database makes of them.
func (r *run) combine(program *planner.Program, query calls.Query, sink rpc.Sink) error {
	var steps []*gathered
	for _, step := range program.Steps {
		g := r.newGathered(step, sink)
		defer g.close()
		if err := r.gather(g); err != nil {
			return err
		}
		steps, query.Checks = append(steps, g), append(query.Checks, r.checks[step].login...)
	}
	rows := 0
	for _, g := range steps {
		rows += g.now.rows
	}
	inTable := func(g *gathered) bool {
		return g.step.Repeated && len(g.step.Keys) > 0 && g.now.rows >= indexedRows ||
			len(steps) >= orderedSteps && rows >= orderedRows || r.gathered > arrayBytes && g.now.bytes > smallBytes
	}
	limit, where, remedy := int64(maxInChangeBytes), " inside a transaction that has written", "Or commit first."
	if r.Caller.Change == nil {
		if slices.ContainsFunc(steps, inTable) {
			err := r.runCombined(program, steps, query, sink, inTable)
			refused := []string{pgerrcode.InsufficientPrivilege, pgerrcode.ReadOnlySQLTransaction, pgerrcode.FeatureNotSupported, pgerrcode.RaiseException}
			if !errors.Is(err, calls.ErrSetup) || !slices.Contains(refused, grid.AsFault(err).GetCode()) {
				return err
			}
		}
		limit, where, remedy = maxArrayBytes, ", and cannot make a temporary table", "Or GRANT TEMPORARY ON DATABASE "+planner.Quote(r.m.Self.GetDatabase())+" to the role."
	}
	if r.gathered > limit {
		return errTooMuch(limit, where, remedy)
	}
	return r.runCombined(program, steps, query, sink, func(*gathered) bool { return false })
}

func (r *run) gather(g *gathered) error {
	query := calls.Query{Statement: r.withParams(g.step.SQL)}
	for _, t := range g.step.Columns {
		format := int16(pgtype.BinaryFormatCode)
		if element(t) != t.OID {
			format, query.Exact = pgtype.TextFormatCode, true
		}
		query.ResultFormats = append(query.ResultFormats, format)
	}
	if query.Exact && r.Caller.Settings.Get("array_nulls") == "off" {
		return grid.Faultf(grid.CodeUnsupported, "values of this type cannot be gathered exactly while array_nulls is off").WithHint("Turn it on.")
	}
	return r.call(g.step, query, false, g)
}

func (r *run) runCombined(program *planner.Program, steps []*gathered, query calls.Query, sink rpc.Sink, inTable func(*gathered) bool) error {
	formats := query.ResultFormats
	query.Statement = r.typedParams()
	query.ResultFormats = formats
	var with []string
	for _, g := range steps {
		if inTable(g) {
			query.Setup = append(query.Setup, g.table()...)
			with = append(with, g.step.Name+" AS NOT MATERIALIZED (TABLE pg_temp."+g.step.Name+")")
		} else if rows := g.rows(&query.Statement, g.marks[0], g.mark()); g.step.Repeated {
			with = append(with, g.step.Name+" AS MATERIALIZED ("+rows+")")
		} else {
			with = append(with, g.step.Name+" AS ("+rows+")")
		}
	}
	if query.Setup != nil {
		query.Setup = slices.Concat([]postgres.Statement{{SQL: "SET TRANSACTION READ WRITE"}}, query.Setup, []postgres.Statement{{SQL: "SET TRANSACTION READ ONLY"}})
	}
	if query.SQL = program.SQL; len(with)+len(program.With) > 0 {
		query.SQL = "WITH " + strings.Join(append(with, program.With...), ",\n") + "\n" + program.SQL
	}
	c := r.Caller
	if r.gathered > smallBytes || len(steps) > 1 {
		// Without statistics PostgreSQL can expect far more rows than there are, and would spend longer compiling than running.
		c.Settings = c.Settings.With("jit", "off")
	}
	if c.Change != nil || r.gathered <= smallBytes || query.Checks != nil {
		for i, stored := range query.Stored {
			query.Params[i] = make([]byte, stored.Size())
			if _, err := io.ReadFull(stored, query.Params[i]); err != nil {
				return err
			}
		}
		query.Stored = nil
	}
	return r.calls.Local(r.ctx, c, query, sink)
}

// rows returns the query that has the rows between two marks, whose parameters it adds to a statement.
func (g *gathered) rows(s *postgres.Statement, from, to mark) string {
	list, inDomains := make([]string, len(g.columns)), make([]string, len(g.columns))
	for i, t := range g.step.Columns {
		if list[i] = "pg_catalog.unnest(" + g.array(s, i, from, to) + ")"; element(t) != t.OID {
			list[i] += "::" + t.SQL
		}
		label := " AS " + columnName(i)
		if t.Collation != "" {
			label = " COLLATE " + t.Collation + label
		}
		list[i], inDomains[i] = list[i]+label, t.InDomain(columnName(i))+label
	}
	sql := "SELECT " + strings.Join(list, ", ")
	if slices.ContainsFunc(g.step.Columns, func(t planner.Type) bool { return t.Domain != "" }) {
		return "SELECT " + strings.Join(inDomains, ", ") + " FROM (" + sql + ") AS base"
	}
	return sql
}

// table returns the statements that put the rows in a temporary table, which ends with the combining transaction.
func (g *gathered) table() (statements []postgres.Statement) {
	name, marks := "pg_temp."+g.step.Name, append(slices.Clone(g.marks), g.mark())
	start := "CREATE TEMPORARY TABLE " + name + " AS "
	for i := range len(marks) - 1 {
		var s postgres.Statement
		s.SQL, start = start+g.rows(&s, marks[i], marks[i+1]), "INSERT INTO "+name+" "
		statements = append(statements, s)
	}
	// A B-tree takes no long value, and not every type has a hash.
	var short []string
	for _, key := range g.step.Keys {
		switch oid := g.step.Columns[key].OID; {
		case !g.step.Repeated:
		case slices.Contains(collatable, oid):
			statements = append(statements, postgres.Statement{SQL: fmt.Sprintf("CREATE INDEX ON %s USING hash (%s)", name, columnName(key))})
		case arrayOf[oid] != 0 && !slices.Contains([]uint32{pgtype.ByteaOID, pgtype.JSONOID, pgtype.JSONBOID}, oid) && len(short) < 4:
			short = append(short, columnName(key))
		}
	}
	if short != nil {
		statements = append(statements, postgres.Statement{SQL: fmt.Sprintf("CREATE INDEX ON %s (%s)", name, strings.Join(short, ", "))})
	}
	return append(statements, postgres.Statement{SQL: "SET LOCAL default_statistics_target = 10"}, postgres.Statement{SQL: "ANALYZE " + name})
}
