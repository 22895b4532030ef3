package sqltext_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/base/sqltext"
)

// single holds texts that are one statement each, whatever their semicolons suggest.
var single = []string{
	`SELECT 'a;b', 'it''s;', "c;""d"`,
	`SELECT 'a\'`,
	`SELECT E'a\';', e'\\'`,
	"SELECT E'a' -- more\n'b\\';c'",
	`SELECT date'a\'`,
	`SELECT $$;$$, $a$ $$; $b$ $a$, $1, a$b$c`,
	"SELECT $$\n\\i x;\n$$",
	"SELECT /* ; /* ; */ ; */ 1 -- ;\n + 2",
	`CREATE RULE r AS ON INSERT TO t DO (SELECT 1; SELECT 2)`,
	`CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; SELECT 1 AS end; END`,
	`create procedure p() begin /* */ atomic end`,
	`CREATE FUNCTION begin() RETURNS int RETURN 1`,
}

func texts(t *testing.T, src string) []string {
	t.Helper()
	statements, err := sqltext.Split(src)
	require.NoError(t, err)
	all := make([]string, len(statements))
	for i, statement := range statements {
		all[i] = statement.Text
	}
	return all
}

func TestSplitFindsEachEnd(t *testing.T) {
	assert.Equal(t, single, texts(t, strings.Join(single, ";")))
	assert.Empty(t, texts(t, " ;; -- nothing\n/* ; */"))
}

func TestSplitGivesPlaces(t *testing.T) {
	statements, err := sqltext.Split("\\restrict k'ey\r\n-- one\r\nSELECT\r\n1 /* x */; SELECT 2;\n\\unrestrict k")
	require.NoError(t, err)
	assert.Equal(t, []sqltext.Statement{
		{Text: "SELECT\r\n1", Offset: 24, Line: 3},
		{Text: "SELECT 2", Offset: 43, Line: 4},
	}, statements)
}

func TestSplitRefuses(t *testing.T) {
	for src, want := range map[string]string{
		"SELECT 1;\n\\i other.sql": `line 2: \i is a psql command, not SQL`,
		"SELECT\n\\restrict k\n1":  `line 2: \restrict is a psql command, not SQL`,
		"\n\nSELECT 'a":            "line 3: unterminated quoted string",
		`SELECT E'a\'`:             "line 1: unterminated quoted string",
		"SELECT $x$ $y$":           "line 1: unterminated quoted string",
		`SELECT "a`:                "line 1: unterminated quoted name",
		"/* /* */":                 "line 1: unterminated /* comment",
	} {
		_, err := sqltext.Split(src)
		assert.EqualError(t, err, want, src)
	}
}

func TestControlsTransaction(t *testing.T) {
	for text, want := range map[string]bool{
		"begin": true, "START TRANSACTION": true, "Commit AND CHAIN": true, "end": true, "abort": true,
		"ROLLBACK TO s": true, "SAVEPOINT s": true, "RELEASE s": true, "PREPARE /**/ TRANSACTION 'x'": true,
		"PREPARE transaction AS SELECT 1": false, "DO $$ BEGIN END $$": false, "(SELECT 1)": false,
	} {
		assert.Equal(t, want, sqltext.Statement{Text: text}.ControlsTransaction(), text)
	}
}

func FuzzSplit(f *testing.F) {
	for _, text := range single {
		f.Add(text + ";\nSELECT 1")
	}
	f.Fuzz(func(t *testing.T, src string) {
		statements, err := sqltext.Split(src)
		if err != nil {
			var placed *sqltext.Error
			require.ErrorAs(t, err, &placed)
			require.Less(t, placed.Offset, len(src))
			return
		}
		end := 0
		for _, statement := range statements {
			require.GreaterOrEqual(t, statement.Offset, end)
			end = statement.Offset + len(statement.Text)
			require.Equal(t, src[statement.Offset:end], statement.Text)
			require.Equal(t, 1+strings.Count(src[:statement.Offset], "\n"), statement.Line)
			require.Equal(t, []string{statement.Text}, texts(t, statement.Text))
		}
	})
}
