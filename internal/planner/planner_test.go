package planner

import (
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
)

var rewrite = flag.Bool("rewrite", false, "write the plans into testdata, and do not compare them")

var shop = &Catalog{
	Tables: map[Name]*Table{
		{Name: "orders"}:    {Columns: []TableColumn{{"id", int4OID}, {"customer_id", int4OID}, {"total", numericOID}, {"weight", float8OID}}},
		{Name: "customers"}: {Columns: []TableColumn{{"id", int4OID}, {"name", textOID}}},
		{Name: "pg_class"}:  {System: true, Columns: []TableColumn{{"relname", textOID}}},
	},
	Functions: func() map[string][]Function {
		all := map[string][]Function{"name_of": {{Schema: "public", Visible: true, MaxArgs: 1}}}
		for i, name := range strings.Fields("now rank generate_series current_database count sum avg min max variance percentile_cont array_agg") {
			all[name] = []Function{{Schema: "pg_catalog", Visible: true, BuiltIn: true, Aggregate: i > 3, Set: i == 2, MaxArgs: 3}}
		}
		return all
	}(),
}

// lenient is a database that accepts anything. Its functions in FROM have the one column n, and its values are integers.
type lenient struct{}

func (lenient) Describe(sql string, params []uint32) (Description, error) {
	if strings.Contains(sql, ".* FROM") || len(params) >= len(OwnParams) {
		return Description{Columns: []Column{{Name: "n"}, {Name: "n"}}[:1+strings.Count(sql[:min(len(sql), 200)], "CASE WHEN true")%2]}, nil
	}
	return Description{}, nil
}

func (lenient) Types(_ string, _ []uint32, columns int) ([]Type, error) {
	return slices.Repeat([]Type{{OID: int4OID, SQL: "int4"}}, columns), nil
}

func planOf(sql string) (*Plan, error) {
	s, err := Parse(sql)
	if err != nil {
		return nil, err
	}
	return s.Plan(shop, lenient{}, Options{GridJoins: strings.HasPrefix(sql, "/* grid */")})
}

func show(plan *Plan, err error) string {
	if err != nil {
		fault := grid.AsFault(err)
		return fmt.Sprintf("%s at %d: %s\nhint: %s", fault.Code, fault.Position, fault.Message, fault.Hint)
	}
	var lines []string
	for i, program := range append(slices.Clone(plan.Values), &plan.Program) {
		for _, step := range program.Steps {
			if lines = append(lines, "cells: "+step.SQL); step.Filter != "" {
				lines = append(lines, "  only where "+step.Filter)
			}
		}
		for _, with := range program.With {
			lines = append(lines, "with: "+with)
		}
		if i < len(plan.Values) {
			lines = append(lines, "value: "+program.SQL)
		} else if plan.Kind != Scan {
			lines = append(lines, strings.TrimSpace("login: "+program.SQL))
		}
	}
	return strings.Join(lines, "\n")
}

// golden returns the statements of each file in testdata. There a statement is followed by ----, its plan and an empty line.
func golden(t testing.TB) map[string][]string {
	paths, err := filepath.Glob("testdata/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	files := map[string][]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		for entry := range strings.SplitSeq(strings.TrimSpace(string(text)), "\n\n") {
			sql, _, _ := strings.Cut(entry, "\n----")
			files[path] = append(files[path], sql)
		}
	}
	return files
}

func TestPlans(t *testing.T) {
	for path, statements := range golden(t) {
		var entries []string
		for _, sql := range statements {
			entries = append(entries, sql+"\n----\n"+show(planOf(sql))+"\n")
		}
		if *rewrite {
			require.NoError(t, os.WriteFile(path, []byte(strings.Join(entries, "\n")), 0o644))
		}
		want, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.Equal(t, string(want), strings.Join(entries, "\n"), path)
	}
}

func TestLimits(t *testing.T) {
	repeat := func(before, middle, after string, n int) string {
		return strings.Repeat(before, n) + middle + strings.Repeat(after, n)
	}
	doubling := "WITH w0 AS (TABLE orders)"
	for i := range 40 {
		doubling += fmt.Sprintf(", w%d AS (TABLE w%d UNION ALL TABLE w%[2]d)", i+1, i)
	}
	for name, sql := range map[string]string{
		"operators": "SELECT " + repeat("1+", "1", "", 3_000_000), "signs": "SELECT " + repeat("- ", "1", "", 100_000), "NOT": "SELECT " + repeat("NOT ", "true", "", 30_000),
		"parentheses": "SELECT " + repeat("(", "1", ")", 100_000), "CASE": "SELECT " + repeat("CASE WHEN ", "true", " THEN true END", 20_000),
		"subqueries": repeat("SELECT (", "SELECT 1", ")", 1900), "UNION": repeat("SELECT 1, 2 UNION ", "SELECT 1, 2", "", 40_000),
		"joins": "SELECT FROM orders" + repeat(" JOIN orders ON true AND true", "", "", 30_000), "a list": "SELECT " + repeat("1,", "1", "", 200_000),
		"BETWEEN": "SELECT " + repeat("1 BETWEEN 1 AND ", "1", "", 50_000), "a string": "SELECT '" + strings.Repeat("x", MaxBytes) + "'",
		"doubling": doubling + " SELECT count(*) FROM w40",
	} {
		_, err := planOf(sql)
		require.Error(t, err, name)
		assert.Contains(t, []string{"54", "42"}, grid.AsFault(err).GetCode()[:2], "%s: %v", name, err)
	}
	for name, sql := range map[string]string{
		"a list":      "SELECT count(*) FROM orders WHERE id IN (" + repeat("123456,", "1", "", 100_000) + ")",
		"parentheses": "SELECT count(*) FROM orders WHERE " + repeat("(", "id = 1", " OR id = 2)", 900),
		"subqueries":  repeat("SELECT * FROM (", "SELECT count(*) FROM orders", ") t", 300),
		"UNION":       repeat("", "TABLE orders", " UNION ALL TABLE orders", 1000),
	} {
		_, err := planOf(sql)
		assert.NoError(t, err, name)
	}
}

// FuzzPlan also has each SQL that a plan holds read back, which deparse does.
func FuzzPlan(f *testing.F) {
	for _, statements := range golden(f) {
		for _, sql := range statements {
			f.Add(sql)
		}
	}
	f.Fuzz(func(t *testing.T, sql string) {
		s, err := Parse(sql)
		if err == nil && (s.Writes || s.Node.GetSelectStmt() != nil) {
			s.Main()
			_, err = s.Plan(shop, lenient{}, Options{GridJoins: len(sql)%4 == 0})
		}
		if err != nil {
			require.NotEqual(t, grid.CodeInternal, grid.AsFault(err).GetCode(), err)
		}
	})
}

func BenchmarkPlan(b *testing.B) {
	statements := golden(b)["testdata/joins.txt"]
	for i := 0; b.Loop(); i++ {
		_, err := planOf(statements[i%len(statements)])
		require.NoError(b, err)
	}
}
