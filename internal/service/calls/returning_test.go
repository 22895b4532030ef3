package calls

import (
	"testing"

	"github.com/stretchr/testify/assert"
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
		`CREATE RULE r AS ON INSERT TO v DO INSTEAD INSERT INTO t TABLE u RETURNING *`: {main: "CREATE"},
	} {
		f := formOf(sql)
		assert.Equal(t, w, want{sql[f.main:][:6], f.yields, f.returning, f.writes}, sql)
	}
}

func FuzzForm(f *testing.F) {
	f.Add(`WITH d AS (DELETE FROM t RETURNING *) SELECT * FROM d`)
	f.Add(`WITH ) ( '`)
	f.Fuzz(func(t *testing.T, sql string) {
		form := formOf(sql)
		assert.Contains(t, wrapWrite(sql, form, true, true), sql[form.main:])
		assert.True(t, form.yields || !form.returning)
	})
}
