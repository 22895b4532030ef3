package calls

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/base/sqltext"
)

func TestWhatAStatementDoesWithRows(t *testing.T) {
	type want struct {
		main                      string
		yields, returning, writes bool
	}
	for sql, w := range map[string]want{
		`DELETE FROM t`: {"DELETE", false, false, true},
		`/* returning */ delete FROM t returning *`:                                    {"delete", true, true, true},
		`UPDATE t SET "returning" = 'RETURNING', n = t.returning`:                      {"UPDATE", false, false, true},
		`WITH d AS (DELETE FROM t RETURNING *) INSERT INTO u TABLE d`:                  {"INSERT", false, false, true},
		`WITH RECURSIVE update(n) AS (DELETE FROM t RETURNING n) SELECT 1`:             {"SELECT", true, true, true},
		`WITH a AS (SELECT 1), values AS NOT MATERIALIZED (SELECT 2) (TABLE a)`:        {"(TABLE", true, false, false},
		`INSERT INTO t SELECT json_value(j, '$' RETURNING int) FROM u`:                 {"INSERT", false, false, true},
		`SELECT substring(note FOR 3) AS into FROM t`:                                  {"SELECT", true, false, false},
		`SELECT * INTO u FROM t`:                                                       {"SELECT", false, false, true},
		`(SELECT * FROM (TABLE t FOR NO KEY UPDATE) AS locked)`:                        {"(SELEC", true, false, true},
		`CREATE RULE r AS ON INSERT TO v DO INSTEAD INSERT INTO t TABLE u RETURNING *`: {main: "CREATE", writes: true},
	} {
		s, err := parse(sql, nil)
		require.NoError(t, err)
		assert.Equal(t, w, want{sql[s.Main():][:6], s.Yields, s.Returning, s.Writes}, sql)
	}
}

func FuzzForm(f *testing.F) {
	f.Add(`WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d`)
	f.Add(`WITH ) ( '`)
	f.Fuzz(func(t *testing.T, sql string) {
		form, _ := rowsOf(sqltext.Statement{Text: sql}, nil, true) // a refusal has no form
		assert.Contains(t, wrapWrite(sql, form, true, true), sql[form.main:])
		assert.True(t, form.yields || !form.returning)
	})
}
