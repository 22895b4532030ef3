package folder_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/service/migrate/folder"
)

// read takes names and texts in turn.
func read(files ...string) (*folder.Folder, []string, error) {
	dir := fstest.MapFS{}
	for i := 0; i < len(files); i += 2 {
		dir[files[i]] = &fstest.MapFile{Data: []byte(files[i+1])}
	}
	return folder.Read(dir, func(name string) (string, bool) { return "eu", name == "REGION" })
}

// outline gives each statement's line and text, with a bar between transactions.
func outline(t require.TestingT, script folder.Script) string {
	statements, err := script.Statements()
	require.NoError(t, err)
	var text strings.Builder
	for i, s := range statements {
		if i > 0 && s.Step != statements[i-1].Step {
			text.WriteString("| ")
		}
		fmt.Fprintf(&text, "%d:%s%s%s ", s.Line, map[folder.Mode]string{folder.Alone: "alone ", folder.Undone: "undone "}[s.Mode], s.Text, s.Data)
	}
	return strings.TrimSpace(text.String())
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for _, c := range []struct {
		name, text string
		format     folder.Format
		up, down   string
	}{
		{"01_a.SQL", "\uFEFFA;\r\n\r\nB\r\n", folder.Plain, "1:A 3:B", ""},
		{"1_clean_up.sql", "A", folder.Plain, "1:A", ""},
		{"1_A.UP.SQL", "A; BEGIN; B; C; END; D", folder.GolangMigrate, "1:A | 1:B 1:C | 1:D", ""},
		{"1.sql", "BEGIN; A; SAVEPOINT s; ROLLBACK TO s; ROLLBACK; BEGIN READ ONLY; B; COMMIT", folder.Plain, "1:undone A 1:undone SAVEPOINT s 1:undone ROLLBACK TO s | 1:undone B", ""},
		{"1.sql", "A; DROP INDEX CONCURRENTLY i; REFRESH MATERIALIZED VIEW CONCURRENTLY v; B", folder.Plain, "1:A | 1:alone DROP INDEX CONCURRENTLY i | 1:REFRESH MATERIALIZED VIEW CONCURRENTLY v 1:B", ""},
		{"1.sql", "REINDEX (CONCURRENTLY) TABLE t; ALTER TABLE t DETACH PARTITION p CONCURRENTLY; CREATE VIEW index AS SELECT 1 AS concurrently", folder.Plain,
			"1:alone REINDEX (CONCURRENTLY) TABLE t | 1:alone ALTER TABLE t DETACH PARTITION p CONCURRENTLY | 1:CREATE VIEW index AS SELECT 1 AS concurrently", ""},
		{"1.sql", "COPY t FROM stdin;\nit's\n\\.\nA", folder.Plain, "1:COPY t FROM stdinit's\n 4:A", ""},
		{"1.sql", "-- about\n-- +goose up\n-- +goose StatementBegin\nA\n-- +goose StatementEnd\nB;\n-- +goose DOWN \r\nC;", folder.Goose, "4:A 6:B", "8:C"},
		{"1.sql", "-- +goose NO TRANSACTION\n-- +goose Up\nA; B;\n-- +goose Down\nC; D;", folder.Goose, "3:A | 3:B", "5:C | 5:D"},
		{"1.sql", "-- +goose Up\n-- +goose ENVSUB ON\nA ${REGION} ${SIZE-3};\n-- +goose ENVSUB OFF\nB $$ $REGION $$;", folder.Goose, "3:A eu 3 5:B $$ $REGION $$", ""},
		{"1.sql", "-- migrate:up\nA; B\n-- migrate:down\nC\n--migrate:up transaction:false\nD; E\n-- migrate:down\nF", folder.Dbmate, "2:A 2:B | 6:D | 6:E", "4:C | 8:F"},
		{"1.sql", "-- migrate:up\nCOMMIT; VACUUM; BEGIN; A;\n-- migrate:down", folder.Dbmate, "2:alone VACUUM | 2:A", ""},
	} {
		f, notes, err := read(c.name, c.text, "README.md", "", ".2_swap.sql", "", "old/3.sql", "")
		require.NoError(t, err, c.text)
		require.Len(t, f.Migrations, 1)
		assert.Empty(t, notes)
		assert.Equal(t, c.format, f.Format, c.text)
		assert.Equal(t, c.up, outline(t, f.Migrations[0].Up))
		if down := f.Migrations[0].Down; down != nil || c.down != "" {
			assert.Equal(t, c.down, outline(t, *down))
		}
	}
}

func TestTheNamesOfAnIndex(t *testing.T) {
	for sql, want := range map[string][2]string{
		`CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS index ON ONLY (s . "T") (a)`: {`"index"`, `"s"."T"`},
		`CREATE INDEX U&"\0061" ON T USING gin (a)`:                                  {`"a"`, `"t"`},
		`CREATE INDEX CONCURRENTLY ON t (a)`:                                         {"", `"t"`},
		`DROP INDEX i`:                                                               {},
	} {
		index, table := folder.Statement{Statement: sqltext.Statement{Text: sql}}.CreatedIndex()
		assert.Equal(t, want, [2]string{index, table}, sql)
	}
}

func TestVersionsAreNumbers(t *testing.T) {
	f, notes, err := read("10_b.sql", "", "0009_a.sql", "", "schema.sql", "", "11_c.sql.orig", "")
	require.NoError(t, err)
	assert.Len(t, notes, 2)
	assert.Equal(t, "0009", f.Migrations[0].Label)
	assert.Equal(t, []folder.Version{10, 9, folder.None}, []folder.Version{f.Last(), f.Before(10), f.Before(9)})
	for text, want := range map[string]folder.Version{"009": 9, "0": folder.None, "none": folder.None} {
		goal, err := f.Goal(text)
		require.NoError(t, err)
		assert.Equal(t, want, goal)
	}
}

func TestRefusalsNameTheFileAndARemedy(t *testing.T) {
	for says, files := range map[string][]string{
		"has no migration":                       {"schema.sql", "A"},
		"01_b.sql and 1_a.sql both":              {"1_a.sql", "", "01_b.sql", ""},
		"1_a.down.sql and 1_b.down.sql both":     {"1_a.up.sql", "", "1_a.down.sql", "", "1_b.down.sql", ""},
		"1.sql is goose, and 2.sql is dbmate":    {"1.sql", "-- +goose Up", "2.sql", "-- migrate:up"},
		"1_a.down.sql: it has no up file":        {"1_a.down.sql", ""},
		"1.down.sql: its name says a direction":  {"1.down.sql", ""},
		"2_a.go: a migration in Go":              {"1.sql", "-- +goose Up", "2_a.go", ""},
		"1.sql:1: this statement comes before":   {"1.sql", "A;\n-- migrate:up"},
		"1.sql: it has no line":                  {"1.sql", "-- migrate:down\nA"},
		"1.sql:2: \"-- +goose Dwon\" is no mark": {"1.sql", "-- +goose Up\n-- +goose Dwon"},
		"1.sql: \"-- +migrate Down\"":            {"1.sql", "-- +migrate Up\nA;\n-- +migrate Down\nB;"},
		"1.sql:3: unterminated":                  {"1.sql", "-- migrate:up\n\n'A"},
		"1.sql:2: \\i is a psql command":         {"1.sql", "A;\n\\i other.sql"},
		"1.sql:1: this transaction is never":     {"1.sql", "BEGIN;\nA;"},
		"1.sql:1: the text is not UTF-8":         {"1.sql", "\xff\xfeA\x00"},
		"its version is too large":               {strings.Repeat("9", 20) + ".sql", ""},
		"larger than 16 MiB":                     {"1.sql", strings.Repeat(" ", folder.MaxBytes+1)},
	} {
		_, _, err := read(files...)
		require.ErrorContains(t, err, says)
		assert.NotEmpty(t, grid.AsFault(err).GetHint(), says)
	}
}

func TestEveryFormatKeepsEachStatementAndItsLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		marks := rapid.SampledFrom([][2]string{{"", ""}, {"-- +goose Up\n", "-- +goose Down\nX;"}, {"-- migrate:up\n", "-- migrate:down\nX;"}}).Draw(t, "marks")
		text, want := marks[0], []string(nil)
		for _, sql := range rapid.SliceOf(rapid.SampledFrom([]string{"A", "B ';\n'", "DO $$ BEGIN; COMMIT; $$", "VACUUM", "C /* ; */ D"})).Draw(t, "statements") {
			text += rapid.SampledFrom([]string{"", "\n", "-- note;\n", "COMMIT;\n"}).Draw(t, "gap")
			want = append(want, fmt.Sprint(1+strings.Count(text, "\n"), sql))
			text += sql + ";\n"
		}
		f, _, err := read("1.sql", strings.ReplaceAll(text+marks[1], "\n", rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "line end")))
		require.NoError(t, err)
		statements, err := f.Migrations[0].Up.Statements()
		require.NoError(t, err)
		var got []string
		for _, s := range statements {
			got = append(got, fmt.Sprint(s.Line, s.Text))
		}
		require.Equal(t, want, got)
	})
}

func FuzzRead(f *testing.F) {
	for _, seed := range []string{"BEGIN; A; COMMIT", "-- +goose Up\n-- +goose ENVSUB ON\n${A:1:2}\n-- +goose Down", "-- migrate:up\nCOPY t FROM stdin;\n1\n\\.\nCREATE INDEX ON t (a)"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		read, _, err := read("1.sql", text)
		if err != nil {
			require.NotEmpty(t, grid.AsFault(err).GetHint())
			return
		}
		statements, err := read.Migrations[0].Up.Statements()
		require.NoError(t, err)
		for _, s := range statements {
			s.CreatedIndex()
			require.NotEmpty(t, s.Text)
			require.Positive(t, s.Line)
		}
	})
}
