package settings_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

// A session guesses a column list from those that it has had. No guess may show in an answer.
func TestAnEarlierColumnListChangesNoAnswer(t *testing.T) {
	home := pair(t).Cell(1, 1)
	home.Exec(t, `CREATE SCHEMA hidden; CREATE DOMAIN hidden.word AS text; CREATE DOMAIN short AS text CHECK (length(VALUE) < 3);
		CREATE ROLE lister IN ROLE narugn_user`)
	a := home.Caller(t)
	read := func(list string) string {
		return ask(t, a.Conn, `SELECT concat_ws(' ', c, n, v) FROM query($$SELECT 1.25, 'abcdef'$$, '2,1') AS t(`+list+`)`)
	}
	const plain, whole = "c cds, n numeric, v text", "(2,1) 1.25 abcdef"
	lists := map[string]string{
		plain:                                  whole,
		"c text, n float8, v varchar":          whole,
		"c cds, n numeric(3,1), v name":        "(2,1) 1.3 abcdef",
		"c cds, n text, v varchar(3)":          "SQLSTATE 22001",
		"c cds, n text, v char(8)":             "(2,1) 1.25 abcdef  ",
		"c cds, n text, v bpchar":              whole,
		"c cds, n numeric, v short":            "SQLSTATE 23514",
		"c point, n numeric, v text":           "SQLSTATE 42804",
		"c cds, n numeric, v text, extra text": "SQLSTATE 42804",
	}
	for first, firstAnswer := range lists {
		for second, secondAnswer := range lists {
			assert.Equal(t, firstAnswer, read(first), first)
			assert.Equal(t, secondAnswer, read(second), "%s after %s", second, first)
		}
	}
	for _, change := range []string{`SET ROLE lister`, `RESET ROLE; DROP DOMAIN hidden.word`} {
		a.Exec(`RESET ROLE`)
		assert.Equal(t, whole, read("c cds, n numeric, v hidden.word"))
		a.Exec(change)
		assert.Equal(t, whole, read(plain), change)
	}
}

func TestAColumnListIsLearntOnce(t *testing.T) {
	a := pair(t).Cell(1, 1).Caller(t, `SET track_functions = pl`)
	a.Exec(`BEGIN`)
	for range 5 {
		assert.Equal(t, "1", a.Row(`SELECT n FROM query('SELECT 1', '2,1') AS t(c text, n bigint)`))
	}
	assert.Equal(t, "2", a.Row(`SELECT calls FROM pg_stat_xact_user_functions WHERE funcname = '_retype'`))
	a.Exec(`COMMIT`)
}
