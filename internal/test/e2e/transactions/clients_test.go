package transactions_test

import (
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

// way is a way in: where a client connects, what it sets, and its statement, in which ? is the amount to add.
type way struct {
	url, statement string
	setUp          []string
}

var mayWrite = []string{"SET narugn.writes = on", "SET narugn.target = 'db=*'"}

// Each client rolls back some writes, and commits writes that add 1 in all.
var clients = map[string]func(*testing.T, scene, way){
	"psql": func(t *testing.T, _ scene, w way) {
		add := func(n string) string { return strings.ReplaceAll(w.statement, "?", n) + ";\n" }
		address, _, _ := strings.Cut(w.url, "&") // the rest is for pgx
		cmd := testgrid.Tool(t, address, "psql", "-Xq", "-v", "ON_ERROR_STOP=1")
		cmd.Stdin = strings.NewReader(strings.Join(append(w.setUp, ""), ";\n") + "BEGIN;\n" + add("100") + "ROLLBACK; BEGIN;\n" + add("2") + "COMMIT;\n" + add("-1"))
		testgrid.Run(t, cmd).OK(t)
	},
	"pgx": func(t *testing.T, s scene, w way) {
		c := (&testgrid.Database{URL: w.url}).Caller(t, w.setUp...)
		for _, amount := range []int{100, 1} {
			err := pgx.BeginFunc(t.Context(), c.Conn, func(tx pgx.Tx) error {
				if _, err := tx.Exec(t.Context(), strings.ReplaceAll(w.statement, "?", "$1"), amount); err != nil || amount == 1 {
					return err
				}
				return assert.AnError
			})
			require.ErrorIs(t, err, map[int]error{100: assert.AnError}[amount])
		}
	},
	"psycopg": func(t *testing.T, _ scene, w way) {
		address, _, _ := strings.Cut(w.url, "&")
		// Debian installs its packages for this interpreter, which need not be the first on the path.
		testgrid.Run(t, exec.CommandContext(t.Context(), "/usr/bin/python3", append([]string{"testdata/client.py", address, w.statement}, w.setUp...)...)).OK(t)
	},
	"JDBC": func(t *testing.T, s scene, w way) {
		address, err := url.Parse(w.url)
		require.NoError(t, err)
		args := []string{"-cp", "/usr/share/java/postgresql.jar", "testdata/Client.java", "jdbc:postgresql://" + address.Host + address.Path, w.statement}
		cmd := exec.CommandContext(t.Context(), "java", append(args, w.setUp...)...)
		cmd.Env = append(os.Environ(), "PGPASSWORD="+s.a.Server.Password())
		testgrid.Run(t, cmd).OK(t)
	},
}

func TestEachClientCommitsAndRollsBack(t *testing.T) {
	s := newScene(t, grids["prepared"](t))
	call := s.sql(`SELECT narugn.exec('UPDATE @ SET n = n + ' || ?::int || ' WHERE id = 1')`)
	ways := map[string]way{
		"direct":    {url: s.a.URL, statement: call},
		"PgBouncer": {url: testgrid.Bounced(t, s.a.Database, "transaction", "ignore_startup_parameters = extra_float_digits").URL, statement: call},
		"grid port": {s.a.GridURL(), s.sql(`UPDATE @ SET n = n + ? WHERE id = 1`), mayWrite},
	}
	for client, run := range clients {
		for name, w := range ways {
			t.Run(fmt.Sprint(client, "/", name), func(t *testing.T) {
				s.a.Exec(t, s.exec("UPDATE @ SET n = 0"))
				run(t, s, w)
				assert.Equal(t, "1 1 1", s.values())
			})
		}
	}
	s.requireNothingLeft()
}
