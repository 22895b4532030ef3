package load

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/deploy/load/catalog"
)

// transfer is the copying of one table's rows.
type transfer struct {
	*attempt
	table    *catalog.Object
	source   string // as written after FROM
	from, to []column
}

// fillTables copies rows into the tables that could not stay as they were. Carries come last, since they may read other State.
func (a *attempt) fillTables(ctx context.Context, p *plan) error {
	// A policy that would hide rows from the copy is then an error.
	if err := a.exec(ctx, "SET LOCAL row_security = off"); err != nil {
		return err
	}
	for _, o := range p.redo.Sorted() {
		// These were made again, and have the rows that the script put in.
		if s := a.stateOf(o); o.Kind == catalog.Table && o.Host == nil && (s == nil || s.prior == nil) {
			if err := a.fillTable(ctx, o, scratchSchema+"."+o.Name, o, nil); err != nil {
				return err
			}
		}
	}
	for _, carried := range []bool{false, true} {
		for _, s := range p.fill {
			if s.usesCarry() != carried {
				continue
			}
			if err := a.fillTable(ctx, s.object, s.prior.object.Identity, s.prior.object, s); err != nil {
				return err
			}
		}
	}
	if err := a.advanceSequences(ctx); err != nil {
		return err
	}
	return a.exec(ctx, "SET LOCAL row_security TO DEFAULT")
}

// ownRows names a table's rows, with those of its partitions but not those of tables that inherit from it.
func ownRows(table *catalog.Object, name string) string {
	if table.Variant == "p" {
		return name
	}
	return "ONLY " + name
}

func (a *attempt) fillTable(ctx context.Context, table *catalog.Object, sourceName string, source *catalog.Object, s *state) (err error) {
	t := transfer{attempt: a, table: table, source: ownRows(source, sourceName)}
	if t.from, err = a.columns(ctx, sourceName); err != nil {
		return err
	}
	if t.to, err = a.columns(ctx, table.Identity); err != nil {
		return err
	}
	if err := a.execFor(ctx, "emptying "+table.Identity, "TRUNCATE "+ownRows(table, table.Identity)); err != nil {
		return err
	}
	if s != nil && s.usesCarry() {
		err = t.carry(ctx, s)
	} else {
		err = t.copy(ctx)
	}
	if err != nil {
		if s != nil {
			return prefixed(s.markedAt.String(), err)
		}
		return err
	}
	return a.exec(ctx, "ANALYZE "+table.Identity)
}

func (t *transfer) refuse(format string, args ...any) *grid.Fault {
	return grid.Faultf(CodeWouldLoseData, "the load would lose data in State table %s: %s", t.table.Name, fmt.Sprintf(format, args...)).WithHint("%s", t.carryHint())
}

func (t *transfer) carryHint() string {
	return fmt.Sprintf("Say how to carry the rows over: state_table(%s, carry => 'SELECT ... FROM old').", strings.TrimPrefix(literal(t.table.Name), "E"))
}

// copy takes the rows over column by column, and refuses unless every stored value arrives as it was.
func (t *transfer) copy(ctx context.Context) error {
	var names, values, generated []string
	for _, from := range t.from {
		to := findColumn(t.to, from.Name)
		value, err := t.checkedValue(ctx, from, to)
		switch {
		case err != nil:
			return err
		case to == nil:
		case to.Generated:
			generated = append(generated, to.Name)
		default:
			names, values = append(names, to.Name), append(values, value)
		}
	}
	if err := t.insert(ctx, names, values, t.source); err != nil {
		return prefixed("copying State table "+t.table.Name, err).WithHint("%s", t.carryHint())
	}
	if generated == nil {
		return nil
	}
	same, err := t.rowsArrived(ctx)
	if err == nil && !same {
		return t.refuse("generated column %s would get other values", strings.Join(generated, " or "))
	}
	return err
}

// checkedValue returns the expression for a column's new values, having checked that it loses nothing.
func (t *transfer) checkedValue(ctx context.Context, from column, to *column) (string, error) {
	value, lost, problem := "", "NOT ("+from.Name+"::pg_catalog.text IS NULL)", "is dropped"
	if to != nil {
		if to.Type == from.Type {
			return from.Name, nil
		}
		var err error
		if value, lost, err = t.conversion(ctx, from, *to); err != nil {
			return "", err
		}
		problem = "changes to " + to.Type
	}
	count, err := t.count(ctx, fmt.Sprintf("SELECT pg_catalog.count(*) FROM %s WHERE %s", t.source, lost))
	if err != nil {
		return "", prefixed(fmt.Sprintf("column %s of State table %s %s", from.Name, t.table.Name, problem), err).WithHint("%s", t.carryHint())
	}
	if count > 0 {
		return "", t.refuse("column %s %s, which would lose or alter %d stored values", from.Name, problem, count)
	}
	return value, nil
}

// insert adds one row for each of the source's, also when no column is left to copy.
func (t *transfer) insert(ctx context.Context, names, values []string, source string) error {
	list := ""
	if len(names) > 0 {
		list = "(" + strings.Join(names, ", ") + ")"
	}
	sql := fmt.Sprintf("INSERT INTO %s %s OVERRIDING SYSTEM VALUE SELECT %s FROM %s", t.table.Identity, list, strings.Join(values, ", "), source)
	_, err := t.conn.PgConn().ExecParams(ctx, sql, nil, nil, nil, nil).Close()
	return err
}

// rowsArrived reports whether every old row is in the new table, as far as they share columns.
func (t *transfer) rowsArrived(ctx context.Context) (bool, error) {
	var names, values []string
	for _, from := range t.from {
		if to := findColumn(t.to, from.Name); to != nil {
			value, err := t.cast(ctx, from.Name, from.TypeOID, to.TypeOID, to.Type)
			if err != nil {
				return false, err
			}
			names, values = append(names, to.Name), append(values, value)
		}
	}
	missing, err := t.count(ctx, fmt.Sprintf(
		"SELECT pg_catalog.count(*) FROM (SELECT ROW(%s)::pg_catalog.text FROM %s EXCEPT ALL SELECT ROW(%s)::pg_catalog.text FROM %s) AS missing",
		strings.Join(values, ", "), t.source, strings.Join(names, ", "), ownRows(t.table, t.table.Identity)))
	return missing == 0, err
}

// carry takes the rows over by the script's own query.
func (t *transfer) carry(ctx context.Context, s *state) error {
	doing := "the carry of State table " + t.table.Name
	query := fmt.Sprintf("(WITH old AS NOT MATERIALIZED (SELECT * FROM %s) SELECT * FROM (\n%s\n) AS carry)", t.source, s.carry)
	described, err := t.conn.PgConn().Prepare(ctx, "", query, nil)
	if err != nil {
		return prefixed(doing, err).WithHint("The carry reads the table as it is now, under the name old. Remove a carry that was written for an earlier change.")
	}
	given := make([]string, len(described.Fields))
	for i, field := range described.Fields {
		given[i] = field.Name
	}
	targets, err := carryTargets(given, t.to)
	if err != nil {
		return prefixed(doing, err)
	}
	if err := t.checkLeftOut(ctx, targets); err != nil {
		return err
	}
	var names, values, aliases []string
	for i, to := range targets {
		aliases = append(aliases, fmt.Sprintf("c%d", i))
		if to.Generated {
			continue
		}
		// Without the length or precision, so that a value that is too long is an error and is not cut.
		value, err := t.cast(ctx, aliases[i], described.Fields[i].DataTypeOID, to.TypeOID, to.BareType)
		if err != nil {
			return err
		}
		names, values = append(names, to.Name), append(values, value)
	}
	if err := t.insert(ctx, names, values, fmt.Sprintf("%s AS carried(%s)", query, strings.Join(aliases, ", "))); err != nil {
		return prefixed(doing, err)
	}
	if !sameCarry(s.carry, s.prior.SpentCarry) {
		return nil
	}
	return t.checkSpent(ctx, s)
}

// checkLeftOut refuses a carry that says nothing of a column which stays and has values.
func (t *transfer) checkLeftOut(ctx context.Context, given []column) error {
	for _, to := range t.to {
		if to.Generated || findColumn(given, to.Name) != nil || findColumn(t.from, to.Name) == nil {
			continue
		}
		count, err := t.count(ctx, fmt.Sprintf("SELECT pg_catalog.count(%s) FROM %s", to.Name, t.source))
		if err != nil {
			return err
		}
		if count > 0 {
			return t.refuse("its carry leaves out column %s, which has %d stored values", to.Name, count).
				WithHint("Add %[1]s to the carry, or NULL AS %[1]s to clear it. Remove a carry that was written for an earlier change.", to.Name)
		}
	}
	return nil
}

// checkSpent holds a carry that was written for an earlier change to the rules of a copy:
// "price * 100" must not run twice, and a list of columns must not hide the loss of one that came later.
func (t *transfer) checkSpent(ctx context.Context, s *state) error {
	const hint = "Remove the carry. To run it on purpose, change its text, as by a comment inside it."
	// One that comes back after a rollback drops again what it was written to drop.
	if sameCarry(s.carry, s.prior.Carry) {
		for _, from := range t.from {
			if _, err := t.checkedValue(ctx, from, findColumn(t.to, from.Name)); err != nil {
				return prefixed("the carry was written for an earlier change", err).WithHint(hint)
			}
		}
	}
	same, err := t.rowsArrived(ctx)
	if err == nil && !same {
		return grid.Faultf(CodeWouldLoseData, "the carry of State table %s was written for an earlier change, and would alter the rows again", t.table.Name).WithHint(hint)
	}
	return err
}

// carryTargets says which column each of a carry's goes to: by name if all have a column's name, else by position.
func carryTargets(given []string, columns []column) ([]column, error) {
	var targets []column
	for i, name := range given {
		if at := slices.IndexFunc(columns, func(c column) bool { return c.Bare == name }); at >= 0 && !slices.Contains(given[:i], name) {
			targets = append(targets, columns[at])
		}
	}
	if len(given) > 0 && len(targets) == len(given) {
		return targets, nil
	}
	if targets = columns; len(given) < len(columns) {
		targets = slices.DeleteFunc(slices.Clone(columns), func(c column) bool { return c.Generated })
	}
	const hint = "Name each of its columns with AS."
	if len(given) == 0 || len(given) > len(targets) {
		return nil, grid.Faultf(grid.CodeColumnsDiffer, "it gives %d columns, and the table takes %d", len(given), len(targets)).WithHint(hint)
	}
	for i, name := range given {
		if targets[i].Bare != name && slices.ContainsFunc(columns, func(c column) bool { return c.Bare == name }) && !slices.Contains(given[:i], name) {
			return nil, grid.Faultf(grid.CodeColumnsDiffer, "its column %q is in the place of column %s", name, targets[i].Name).WithHint(hint)
		}
	}
	return targets[:len(given)], nil
}
