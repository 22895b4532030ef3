package cli_test

import (
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

func TestWrongUsageIsStatusTwo(t *testing.T) {
	for args, says := range map[string]string{
		"stauts":                   "status",
		"completion tcsh":          "tcsh",
		"run":                      "at least 1 arg",
		"run ping --format xml":    "table, csv and json",
		"run ping --on=":           "target is empty",
		"run ping --db=":           "--db is empty",
		"query":                    "no SQL",
		"query TABLE --file a.sql": "not both",
		"exec VACUUM --parallel 2": "--atomic=false",
		"configure":                `"at"`,
		"configure --at 1":         "--at",
		"configure --at 1,1 --like 1,2 --server east":      "like",
		"psql 1,1 --db a=b":                                "local grid",
		"remove -1,2":                                      "put -- before",
		"run ping --timeout -1s":                           "negative",
		"query ---x":                                       "put -- before",
		"remove here":                                      "here",
		"adopt --pg x=y --match a --area 1,1..":            "1,1..",
		"serve --secret-file s":                            "[db pg]",
		"serve --db a=b --secret-file s --task thumb":      "NAME=PATH",
		"serve --db a=b --secret-file s --log-level loud":  "debug, info, warn or error",
		"serve --db a=b --secret-file s --log-format yaml": "text or json",
		"serve --db a=b --secret-file s --pool -1":         "above zero",
	} {
		t.Run(args, func(t *testing.T) {
			requireFailure(t, testgrid.Narugn(t, strings.Fields(args)...), 2, says, "--help")
		})
	}
}

// subcommands lists the commands that a help text offers.
var subcommands = regexp.MustCompile(`(?m)^  ([a-z]+)  +[A-Z]`)

func TestEveryCommandHasAnExampleAndIsInTheManual(t *testing.T) {
	manual, err := os.ReadFile(filepath.Join(testgrid.Root(t), "docs", "cli.md"))
	require.NoError(t, err)
	var check func(path ...string)
	check = func(path ...string) {
		help := testgrid.Narugn(t, append(path, "--help")...).OK(t)
		offered := subcommands.FindAllStringSubmatch(help, -1)
		for _, match := range offered {
			if name := match[1]; name != "help" && name != "completion" {
				check(append(path, name)...)
			}
		}
		if len(offered) == 0 {
			assert.Contains(t, help, "Examples:", path)
			assert.True(t, strings.Contains(string(manual), "`"+strings.Join(path, " ")), "docs/cli.md lacks %s", path)
		}
	}
	check()
}

func TestCompletion(t *testing.T) {
	assert.Contains(t, testgrid.Narugn(t, "completion", "bash").OK(t), "__start_narugn")
	assert.Contains(t, testgrid.Narugn(t, "__complete", "query", "--format", "").OK(t), "table\ncsv\njson\n")
}

func TestTheOrderOfFindingACell(t *testing.T) {
	g := line(t)
	here := func(env []string, args ...string) testgrid.Result {
		cmd := testgrid.Command(t, append([]string{"status"}, args...)...)
		cmd.Env, cmd.Dir = append(cmd.Env, env...), t.TempDir()
		return testgrid.Run(t, cmd)
	}
	env := g.Cell(1, 1).Tool(t, "psql").Env
	assert.Contains(t, here(env).OK(t), "@---o---o", "PG* variables")
	requireFailure(t, here(env, "--dir", "absent"), 1, "no local grid")

	env = append(env, "NARUGN_DB="+g.Cell(2, 1).URL)
	assert.Contains(t, here(env).OK(t), "o---@---o", "NARUGN_DB")
	assert.Contains(t, here(env, "--db", g.Cell(3, 1).URL).OK(t), "o---o---@", "--db")

	psql := []string{"psql", "-XAtc", "SELECT here()"}
	assert.Equal(t, "(2,1)\n", g.Cell(2, 1).Narugn(t, psql...).OK(t))
	assert.Equal(t, "(3,1)\n", g.Cell(2, 1).Narugn(t, append(psql, "--db", g.Cell(3, 1).URL)...).OK(t))

	requireFailure(t, here(append(env, "NARUGN_FORMAT=xml")), 2, "NARUGN_FORMAT")
	requireFailure(t, here(env, "--db", g.Postgres.URL("postgres")), 1, "not a cell")
}

func TestHintsDoNotDependOnAMessagesWords(t *testing.T) {
	a := line(t).Cell(1, 1)
	requireFailure(t, testgrid.Narugn(t, "query", "-- a comment\nSELECT 1"), 2, "put -- before")
	for _, sql := range []string{`TABLE narugn.absent`, `DO $$BEGIN RAISE insufficient_privilege USING MESSAGE = 'permission denied for view v'; END$$`} {
		result := a.Narugn(t, "exec", sql)
		requireFailure(t, result, 1)
		assert.NotContains(t, result.Stderr, "hint: ", "a cell's own error is not one of setting up")
	}
	result := a.Narugn(t, "exec", "--on", "1,1", `DO $$BEGIN RAISE NOTICE 'narugn progress: of my own'; END$$`)
	assert.Contains(t, result.Stderr, "of my own")
}

func TestPasswordsNeverShow(t *testing.T) {
	server, err := url.Parse(line(t).Cell(1, 1).URL)
	require.NoError(t, err)
	for _, connString := range []string{
		"postgres://postgres:hunter 100%@" + server.Host + "/postgres",
		"postgres://postgres:hunter%20100%25@" + server.Host + "/postgres",
		"postgres://postgres:hunter%20100%25@" + testgrid.FreeAddress(t) + "/postgres",
	} {
		for _, args := range [][]string{
			{"status", "--db"},
			{"uninstall", "--db"},
			{"adopt", "--match", "x", "--area", "1,1", "--pg"},
		} {
			result := testgrid.Narugn(t, append(args, connString)...)
			requireFailure(t, result, 1)
			assert.NotContains(t, result.Stdout+result.Stderr, "hunter")
		}
	}
}

func TestAMisplacedPasswordIsNotQuotedBack(t *testing.T) {
	for _, connString := range []string{`postgres://app:hunter"2@127.0.0.1/shop`, "dbname=shop password=hunter2"} {
		for _, args := range [][]string{
			{connString}, {"serve", connString}, {"psql", connString}, {"remove", connString},
			{"status", "--dir", connString}, {"query", "--file", connString}, {"status", "--format=" + connString},
		} {
			result := testgrid.Narugn(t, args...)
			assert.Contains(t, result.Stderr, "[a connection string]", args)
			assert.NotContains(t, result.Stderr, "hunter", args)
		}
	}
}
