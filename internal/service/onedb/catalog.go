package onedb

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/narugn/narugn/internal/planner"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/service/calls"
)

// Each statement pays for these, so each is one scan of one index. A row is its kind, a name, an owner and the rest.
// xmin makes any change show, even of what is not read. Column -1 is ctid, which a view lacks.
const (
	tablesSQL = `SELECT 't', ''::pg_catalog.name, '', pg_catalog.array_to_string(ARRAY[%[1]s], ' ', '0')
		UNION ALL SELECT 'c', attname, attrelid::pg_catalog.text, pg_catalog.concat_ws(' ', attnum, atttypid, xmin) FROM pg_catalog.pg_attribute
		WHERE attrelid = ANY (ARRAY[%[1]s]) AND attnum >= -1 AND NOT attisdropped`
	functionsSQL = `SELECT 'f', proname, pronamespace::pg_catalog.regnamespace::pg_catalog.text, pg_catalog.concat_ws(' ', oid, xmin,
		pg_catalog.pg_function_is_visible(oid), prokind, provolatile, proretset, pronargs, pronargdefaults, provariadic, prolang, proargtypes)
		FROM pg_catalog.pg_proc WHERE proname = ANY (%s::pg_catalog.name[])`
	operatorsSQL = `SELECT 'o', oprname, '', '' FROM pg_catalog.pg_operator JOIN pg_catalog.pg_proc AS p ON p.oid = oprcode
		WHERE oprname = ANY (%s::pg_catalog.name[]) AND p.oid >= 16384 AND provolatile <> 'i' AND prolang NOT IN (12, 13)`
	castsSQL = `SELECT 'k', ''::pg_catalog.name, n::pg_catalog.text, '' FROM pg_catalog.unnest(%s::pg_catalog.text[]) WITH ORDINALITY AS t(name, n)
		JOIN pg_catalog.pg_cast ON casttarget = pg_catalog.to_regtype(name) JOIN pg_catalog.pg_proc AS p ON p.oid = castfunc
		WHERE p.oid >= 16384 AND provolatile <> 'i' AND prolang NOT IN (12, 13)`
)

const (
	// firstUserOID is where the objects begin that PostgreSQL has not made itself.
	firstUserOID = 16384
	// The languages internal and C.
	internalLanguage, cLanguage = 12, 13
)

// facts are what a cell's catalogs have under a statement's names.
type facts struct {
	catalog *planner.Catalog
	text    string // is the same only if they are
}

func (d *database) lookUp() (facts, error) {
	names := &d.statement.Names
	var parts, params, tables, functions, casts []string
	param := func(value string) string {
		params = append(params, value)
		return fmt.Sprint("$", len(params))
	}
	for _, name := range names.Tables {
		tables = append(tables, "pg_catalog.to_regclass("+param(name.String())+")::pg_catalog.oid")
	}
	if tables != nil {
		parts = append(parts, fmt.Sprintf(tablesSQL, strings.Join(tables, ", ")))
	}
	for _, name := range names.Functions {
		functions = append(functions, name.Name)
	}
	for _, name := range names.Casts {
		casts = append(casts, name.String())
	}
	for i, list := range [][]string{functions, names.Operators, casts} {
		if list != nil {
			parts = append(parts, fmt.Sprintf([]string{functionsSQL, operatorsSQL, castsSQL}[i], param(textArray(list))))
		}
	}
	if parts == nil {
		return facts{catalog: &planner.Catalog{}}, nil
	}
	a, err := d.query(calls.Query{Statement: postgres.Text(strings.Join(parts, "\nUNION ALL "), params...)})
	if err != nil {
		return facts{}, err
	}
	var text strings.Builder
	for _, row := range a.rows {
		for _, value := range row {
			text.WriteString(value)
			text.WriteByte(0)
		}
	}
	catalog, views := readCatalog(names, a.rows)
	if len(views) > 0 && names.LooksIntoViews(d.GridJoins) {
		err = d.lookIntoViews(d.model, views, &text)
	}
	return facts{catalog, text.String()}, err
}

// readCatalog also returns the user's views, by their numbers.
func readCatalog(names *planner.Names, rows [][]string) (c *planner.Catalog, views map[string]*planner.Table) {
	c = &planner.Catalog{Tables: map[planner.Name]*planner.Table{}, Functions: map[string][]planner.Function{}, Operators: map[string]bool{}, Casts: map[planner.Name]bool{}}
	type numbered struct {
		planner.TableColumn
		number uint32
	}
	var tables []string
	columns, stored := map[string][]numbered{}, map[string]bool{}
	for _, row := range rows {
		switch name, owner, rest := row[1], row[2], strings.Fields(row[3]); row[0] {
		case "t":
			tables = rest
		case "c":
			if rest[0] == "-1" {
				stored[owner] = true
				continue
			}
			columns[owner] = append(columns[owner], numbered{planner.TableColumn{Name: name, Type: atoi(rest[1])}, atoi(rest[0])})
		case "f":
			c.Functions[name] = append(c.Functions[name], readFunction(owner, rest))
		case "o":
			c.Operators[name] = true
		case "k":
			c.Casts[names.Casts[atoi(owner)-1]] = true
		}
	}
	views = map[string]*planner.Table{}
	for i, oid := range tables {
		if view := views[oid]; view != nil {
			c.Tables[names.Tables[i]] = view
			continue
		}
		table := &planner.Table{System: atoi(oid) < firstUserOID}
		slices.SortFunc(columns[oid], func(a, b numbered) int { return cmp.Compare(a.number, b.number) })
		for _, column := range columns[oid] {
			table.Columns = append(table.Columns, column.TableColumn)
		}
		if oid != "0" {
			c.Tables[names.Tables[i]] = table
		}
		if !table.System && !stored[oid] {
			views[oid] = table
		}
	}
	return c, views
}

// readFunction takes the fields in the order of functionsSQL.
func readFunction(schema string, fields []string) planner.Function {
	if quoted, ok := strings.CutPrefix(schema, `"`); ok {
		schema = strings.ReplaceAll(quoted[:len(quoted)-1], `""`, `"`)
	}
	f := planner.Function{
		Schema: schema, BuiltIn: atoi(fields[0]) < firstUserOID, Visible: fields[2] == "t", Aggregate: fields[3] == "a",
		Immutable: fields[4] == "i", Volatile: fields[4] == "v", Set: fields[5] == "t", MaxArgs: int(atoi(fields[6])),
	}
	if f.MinArgs = f.MaxArgs - int(atoi(fields[7])); fields[8] != "0" {
		f.MaxArgs = math.MaxInt
	}
	language := atoi(fields[9])
	f.ForUserTypes = (f.Immutable || language == internalLanguage || language == cLanguage) &&
		slices.ContainsFunc(fields[10:], func(oid string) bool { return atoi(oid) >= firstUserOID })
	return f
}
