package main

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
)

func init() {
	register("wide", "each kind of call, small and large, on 4, 16 and 64 cells and on a line, beside PL/Proxy", benchWide)
}

// wideLogic has the same body and language as the peer's function.
const wideLogic = `
CREATE FUNCTION cell_rows(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text) RETURNS SETOF record
LANGUAGE plpgsql AS $$ DECLARE key int := payload[1];
BEGIN RETURN QUERY SELECT id::bigint, clock_timestamp(), name FROM items WHERE id <= key; END $$;`

var wideTables = []string{
	`CREATE TABLE items AS SELECT n AS id, md5(n::text) AS name FROM generate_series(1, 62500) AS n`,
	`CREATE TABLE documents AS SELECT n AS id, repeat(md5(n::text), 50) AS body FROM generate_series(1, 2000) AS n`,
	`CREATE TABLE counter AS SELECT 0 AS n`,
	`ALTER TABLE items ADD PRIMARY KEY (id)`,
	`GRANT SELECT ON items, documents TO narugn_user`,
	`VACUUM (FREEZE, ANALYZE)`,
}

// Each peer's function is given how many rows a cell returns, as key.
var (
	functionRows = remote{"function_rows", "key int", "c text, z bigint, t timestamptz, output text", "SELECT CELL, id::bigint, clock_timestamp(), name FROM items WHERE id <= key"}
	narrowRows   = remote{"narrow", "key int", "c text, id int, name text", "SELECT CELL, i.id, i.name FROM items i WHERE i.id <= key"}
	jsonRows     = remote{"as_json", "key int", "c text, data jsonb", "SELECT CELL, to_jsonb(i) FROM items i WHERE id <= key"}
	wideRows     = remote{"wide", "key int", "c text, id int, body text", "SELECT CELL, d.id, d.body FROM documents d WHERE d.id <= key"}
	oneWrite     = remote{"write", "key int", "c text, rows bigint", "UPDATE counter SET n = n + key RETURNING CELL, 1::bigint"}
)

// question is a piece of work for a number of rows a cell.
type question struct {
	title string
	remote
	narugn string // with %d for the rows a cell
	digest string
	rows   int
}

func questions(rows int, amount string) []question {
	return []question{
		{"a Logic function, " + amount, functionRows, "SELECT * FROM execute_sync('rows', '%d')", "c, z, output", rows},
		{"query, " + amount, narrowRows, "SELECT * FROM query('SELECT id, name FROM items WHERE id <= %d') AS t(c cds, id int, name text)", "c, id, name", rows},
		{"query_json, " + amount, jsonRows, "SELECT * FROM query_json('SELECT id, name FROM items WHERE id <= %d')", "c, data", rows},
	}
}

func benchWide(ctx context.Context, l *lab) error {
	small := append(questions(1, "1 row a cell"),
		question{"exec of one update (PL/Proxy's is not atomic)", oneWrite, "SELECT * FROM exec('UPDATE counter SET n = n + %d')", "c, rows", 1})
	large := append(questions(62500, "1 million rows"),
		question{"query, 32,000 rows of 1.6 kB", wideRows, "SELECT * FROM query('SELECT * FROM documents WHERE id <= %d') AS t(c cds, id int, body text)", "c, id, body", 2000})
	for _, size := range []string{"4x4", "2x2", "16x1", "8x8"} {
		if prefix, _ := l.only.LiteralPrefix(); strings.Contains(prefix, ":") && !strings.HasPrefix(prefix, size) {
			continue // -only names another grid
		}
		f, err := l.wideFleet(ctx, size)
		if err != nil {
			return err
		}
		if size == "4x4" {
			err = cmp.Or(f.ask(ctx, small), f.ask(ctx, large), f.askFromShell(ctx))
		} else {
			err = f.ask(ctx, small)
		}
		if l.cleanUp(); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) wideFleet(ctx context.Context, size string) (*fleet, error) {
	f, err := l.newFleet(ctx, size, true, inMemory)
	if err != nil {
		return nil, err
	}
	return f, cmp.Or(f.onEach(ctx, wideTables...), f.installPLProxy(ctx, functionRows, narrowRows, jsonRows, wideRows, oneWrite),
		run(ctx, f.cells[0].url, "SELECT execute_sync('logic', $script$"+wideLogic+"$script$)", "CHECKPOINT"))
}

func (f *fleet) ask(ctx context.Context, questions []question) error {
	for _, q := range questions {
		own := fmt.Sprintf(q.narugn, q.rows)
		contenders := []contender{
			f.session("PL/Proxy RUN ON ALL", "NONE", fmt.Sprintf("SELECT * FROM %s.%s(%d)", plproxy, q.name, q.rows), q.digest),
			f.session("Narugn, packed", "NONE", own, q.digest),
		}
		if q.remote != oneWrite {
			contenders = append(contenders, f.session("Narugn, packed, as narugn_user", "narugn_user", own, q.digest))
		}
		if err := f.lab.compare(ctx, f.size+": "+q.title, contenders...); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) askFromShell(ctx context.Context) error {
	for _, rows := range []int{1, 62500} {
		program := func(name string, command func(context.Context) *exec.Cmd) contender {
			return contender{name: name, measure: func(ctx context.Context) (time.Duration, error) {
				return repeatedly(func() error {
					printed, err := output(command(ctx))
					if lines := strings.Count(printed, "\n"); err == nil && lines != rows*len(f.cells) {
						return fmt.Errorf("it printed %d rows", lines)
					}
					return err
				})
			}}
		}
		err := f.lab.compare(ctx, fmt.Sprintf("%s: from the shell to CSV, %d rows", f.size, rows*len(f.cells)),
			program("psql and PL/Proxy", func(ctx context.Context) *exec.Cmd {
				return exec.CommandContext(ctx, f.lab.postgres.Path("psql"), "-X", "--csv", "-c", fmt.Sprintf("SELECT * FROM %s.narrow(%d)", plproxy, rows), f.cells[0].url)
			}),
			program("narugn query", func(ctx context.Context) *exec.Cmd {
				return f.command(ctx, "query", "--format", "csv", fmt.Sprint("SELECT id, name FROM items WHERE id <= ", rows))
			}))
		if err != nil {
			return err
		}
	}
	return nil
}

// session is a contender that repeats one statement on one warm connection, as a role.
func (f *fleet) session(name, role, sql, digest string) contender {
	return contender{name: name, answer: f.digestOf(sql, digest), measure: func(ctx context.Context) (time.Duration, error) {
		conn, err := pgconn.Connect(ctx, f.cells[0].url)
		if err != nil {
			return 0, err
		}
		defer conn.Close(ctx)
		if err := conn.Exec(ctx, "SET ROLE "+role).Close(); err != nil {
			return 0, err
		}
		return repeatedly(func() error { return conn.Exec(ctx, sql).Close() })
	}}
}

// repeatedly returns the median time of work over a quarter of a second, after as long a warm-up.
func repeatedly(work func() error) (time.Duration, error) {
	var times []time.Duration
	for range 2 {
		times = nil
		for began := time.Now(); time.Since(began) < time.Second/4; {
			took, err := timed(work)
			if err != nil {
				return 0, err
			}
			times = append(times, took)
		}
	}
	return median(times), nil
}
