package onedb_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"strings"
)

// both is SQL for the grid and for the oracle. What is in ⟦ ⟧ is only the oracle's, and what is in ⟪ ⟫ only the grid's. Neither nests.
type both string

var oracleOnly, gridOnly = regexp.MustCompile(`⟦[^⟧]*⟧`), regexp.MustCompile(`⟪[^⟫]*⟫`)

func (b both) forGrid() string {
	return strings.NewReplacer("⟪", "", "⟫", "").Replace(oracleOnly.ReplaceAllString(string(b), ""))
}

func (b both) forOracle() string {
	return strings.NewReplacer("⟦", "", "⟧", "").Replace(gridOnly.ReplaceAllString(string(b), ""))
}

// kind is a type. Floats are quarters and numerics have one scale, so that no order of computing can show.
type kind int

const (
	integer kind = iota
	bigint
	numeric
	float
	text
	collated
	level
	date
	boolean
	kinds
)

var (
	typeNames = [kinds]string{"int", "bigint", "numeric(14,2)", "float8", "text", `text COLLATE "en-x-icu"`, "level", "date", "boolean"}
	constants = [kinds][]string{
		{"0", "1", "2", "3", "5"}, {"1::bigint", "2::bigint", "4000000000"}, {"0.50", "1.25", "2.00", "10.75"}, {"0.25::float8", "1.5::float8", "3::float8"},
		{"'a'::text", "'B'::text", "''::text", "'it''s'::text", `'a\b'::text`}, {"'a'::text", "'B'::text", "'b'::text", "'é'::text", "'Z'::text"},
		{"'low'::level", "'mid'::level", "'high'::level"}, {"date '2024-01-31'", "date '2024-02-01'", "date '2024-02-29'"}, {"true", "false"},
	}
	tables = []string{"ta", "tb", "tc"}
)

// value is a column that an expression can use.
type value struct {
	sql  string
	kind kind
}

type generator struct {
	*rand.Rand
	columns   map[string][]value
	gridJoins bool
	aliases   int
	// ambiguous says that the statement has a part which the grid may refuse.
	ambiguous bool
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) chance(percent int) bool { return g.IntN(100) < percent }

func (g *generator) kind() kind { return pick(g, integer, integer, kind(g.IntN(int(kinds)))) }

func (g *generator) schema() both {
	sql := `CREATE TYPE level AS ENUM ('low', 'mid', 'high'); CREATE DOMAIN reference AS int CHECK (VALUE >= 0);
		CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int);
		CREATE FUNCTION bump(int) RETURNS int IMMUTABLE RETURN $1 + 1;`
	g.columns = map[string][]value{}
	for _, table := range tables {
		g.columns[table] = []value{{"id", integer}, {"ref", integer}}
		sql += "CREATE TABLE " + table + " (id int ⟪PRIMARY KEY⟫, ref reference"
		for i, k := range g.Perm(int(kinds))[:3+g.IntN(5)] {
			g.columns[table] = append(g.columns[table], value{fmt.Sprint("v", i), kind(k)})
			sql += fmt.Sprintf(", v%d %s", i, typeNames[k])
		}
		sql += "⟦, _cell text, _db text⟧);"
	}
	return both(sql)
}

func (g *generator) rows(cell, database string) (sql both) {
	for _, table := range tables {
		for id := range pick(g, 0, 1, 3, 4, 5) {
			row := []string{fmt.Sprint(id + 1)}
			for _, c := range g.columns[table][1:] {
				if row = append(row, pick(g, constants[c.kind]...)); g.chance(15) {
					row[len(row)-1] = "NULL"
				}
			}
			sql += both(fmt.Sprintf("INSERT INTO %s VALUES (%s⟦, '%s', '%s'⟧);", table, strings.Join(row, ", "), cell, database))
		}
	}
	return sql
}

func ofKind(values []value, k kind) []value {
	return slices.DeleteFunc(slices.Clone(values), func(v value) bool { return v.kind != k })
}

func (g *generator) column(values []value, k kind) string {
	if fitting := ofKind(values, k); len(fitting) > 0 {
		return pick(g, fitting...).sql
	}
	return pick(g, constants[k]...)
}

// expression makes a value of a kind for each of some rows.
func (g *generator) expression(at *rows, k kind) string {
	column := func() string { return g.column(at.values, k) }
	switch n := g.IntN(100); {
	case n < 62:
		return column()
	case n < 68:
		return "COALESCE(" + column() + ", " + pick(g, constants[k]...) + ")"
	case n < 74:
		return "CASE WHEN " + g.condition(at) + " THEN " + column() + " ELSE " + column() + " END"
	case n < 81 && at.depth > 0:
		return g.scalar(at, k)
	case k == integer:
		divisor := column()
		return pick(g, "("+column()+" + "+column()+")", "("+column()+" % 2)", "bump("+column()+")", "length("+g.column(at.values, text)+")",
			"CASE WHEN "+divisor+" <> 0 THEN 12 / NULLIF("+divisor+", 0) END")
	case k == numeric || k == float || k == bigint:
		return "(" + column() + " + " + g.column(at.values, integer) + ")"
	case k == text || k == collated:
		return pick(g, "upper("+column()+")", "("+column()+" || 'x')")
	case k == date:
		return "date_trunc('month', " + column() + ")::date"
	case k == boolean:
		return "(" + g.condition(at) + ")"
	}
	return "GREATEST(" + column() + ", " + column() + ")"
}

func (g *generator) condition(at *rows) string {
	k := pick(g, at.values...).kind
	switch n := g.IntN(100); {
	case n < 10:
		return "(" + g.condition(at) + pick(g, " OR ", " OR ", " AND ") + g.condition(at) + ")"
	case n < 20:
		return g.column(at.values, k) + pick(g, " IS NULL", " IS NOT NULL", " IS NOT NULL")
	case n < 32 && at.hidden != "":
		return at.hidden + pick(g, " <> 'narugn_cell_1_1'", " LIKE '%2%'", " IN ('narugn_cell_1_2', '(2,1)', '(1,1)')", " <> '(2,2)'", " = 'none'")
	case n < 42 && at.depth > 0:
		return pick(g, "", "NOT ") + "EXISTS (" + g.subquery(at, shape{kinds: []kind{k}}) + ")"
	case n < 50 && at.depth > 0:
		return g.column(at.values, k) + pick(g, " IN ", " NOT IN ", " >= ANY ") + "(" + g.subquery(at, shape{kinds: []kind{k}}) + ")"
	}
	return g.expression(at, k) + pick(g, " = ", " <> ", " <= ", " >= ", " IS DISTINCT FROM ") + pick(g, g.column(at.values, k), pick(g, constants[k]...))
}

// aggregate makes one of a kind. Where the statement's own result has it, any type will do.
func (g *generator) aggregate(at *rows, k kind, anyType bool) string {
	// It must use a column of its own query, or it would be an outer query's.
	own := *at
	own.values = at.own
	arg := func(k kind) string { return g.expression(&own, k) }
	filter := ""
	if g.chance(15) {
		filter = " FILTER (WHERE " + g.condition(&own) + ")"
	}
	distinct := pick(g, "", "", "", "DISTINCT ")
	if anyType && g.chance(50) {
		exact, x := pick(g, integer, bigint, numeric), arg(pick(g, integer, text, collated))
		return pick(g,
			pick(g, "avg", "sum", "variance", "var_pop", "stddev", "stddev_pop")+"("+distinct+arg(exact)+")"+filter,
			pick(g, "avg", "sum")+"("+arg(float)+")"+filter,
			"round(("+pick(g, "variance", "stddev_pop")+"("+arg(float)+")"+filter+")::numeric, 7)",
			"round(("+pick(g, "covar_pop", "regr_avgx", "regr_sxy", "regr_count")+"("+arg(float)+", "+arg(integer)+")"+filter+")::numeric, 7)",
			"percentile_cont(0.5) WITHIN GROUP (ORDER BY "+arg(exact)+")"+filter,
			"array_agg("+x+" ORDER BY "+x+" DESC)"+filter,
			"pg_typeof(array_agg("+x+"))::text",
			"avg("+arg(integer)+" * interval '1 hour')"+filter,
			"count(DISTINCT ("+arg(integer)+", "+arg(text)+"))"+filter,
		)
	}
	switch {
	case k == boolean:
		return pick(g, "bool_and(", "bool_or(") + arg(k) + ")" + filter
	case k == bigint && g.chance(80):
		return pick(g, "count(*)", "count("+distinct+arg(g.kind())+")", "sum("+distinct+arg(integer)+")") + filter
	case k == integer && g.chance(60):
		return "(" + pick(g, "count(*)", "total("+arg(k)+")", "bit_xor("+arg(k)+")", "sum("+arg(k)+")") + filter + " + 1)::int"
	case (k == numeric || k == float) && g.chance(60):
		return "sum(" + arg(k) + ")" + filter
	case g.chance(12):
		return pick(g, "mode()", "percentile_disc(0.5)") + " WITHIN GROUP (ORDER BY " + arg(k) + ")" + filter
	}
	return pick(g, "min(", "max(") + arg(k) + ")" + filter
}
