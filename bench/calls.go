package main

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
)

func init() {
	register("calls", "queries and a Logic function on 16 cells, beside PL/Proxy and dblink", benchCalls)
}

// accounts is each database's data.
var accounts = []string{
	`CREATE TABLE accounts AS SELECT n AS id, (n * 7919::bigint % 10000 + (here()).x)::int AS balance, md5(n::text) AS name FROM generate_series(1, 100000) AS n`,
	`ALTER TABLE accounts ADD PRIMARY KEY (id)`,
	`VACUUM (FREEZE, ANALYZE) accounts`,
}

// inMemory gives the server room for every database's accounts.
var inMemory = map[string]string{"shared_buffers": "1GB"}

// balanceLogic has the same body and language as the peer's function.
const balanceLogic = `
CREATE FUNCTION cell_balance(payload text[], walked cdt[], OUT z bigint, OUT t timestamptz, OUT output text) RETURNS SETOF record
LANGUAGE plpgsql AS $$ DECLARE key int := payload[1];
BEGIN RETURN QUERY SELECT balance::bigint, clock_timestamp(), name FROM accounts WHERE id = key; END $$;`

// work is one question, as Narugn and as the peers are asked it.
type work struct {
	remote
	narugn string
	digest string // the columns that must be equal
}

var (
	function = work{
		remote{"balance", "key int", "c text, z bigint, t timestamptz, output text", "SELECT CELL, a.balance::bigint, clock_timestamp(), a.name FROM accounts a WHERE id = key"},
		"SELECT * FROM execute_sync('balance', (:key)::text)", "c, z, output",
	}
	oneKey = work{
		remote{"one_key", "key int", "c text, balance int, name text", "SELECT CELL, a.balance, a.name FROM accounts a WHERE id = key"},
		"SELECT * FROM query('SELECT balance, name FROM accounts WHERE id = $1', params => ARRAY[:key]::text[]) AS t(c cds, balance int, name text)", "c, balance, name",
	}
	// varying has another text at each call, and a column list whose types are not the cells'.
	varying = work{
		oneKey.remote,
		"SELECT * FROM query('SELECT balance, name FROM accounts WHERE id = ' || :key) AS t(c text, balance bigint, name text)", oneKey.digest,
	}
	farthest = work{function.remote, "SELECT * FROM execute_on('4,4', 'balance', (:key)::text)", function.digest}
	manyJSON = work{
		remote{"many_json", "", "c text, data jsonb", "SELECT CELL, to_jsonb(a) FROM (SELECT id, name FROM accounts WHERE id <= 62500) AS a"},
		"SELECT * FROM query_json('SELECT id, name FROM accounts WHERE id <= 62500')", "c, data",
	}
	aggregate = work{
		remote{"total", "", "c text, n bigint, total bigint", "SELECT CELL, count(*), sum(balance) FROM accounts"},
		"SELECT * FROM query('SELECT count(*), sum(balance) FROM accounts') AS t(c cds, n bigint, total bigint)", "c, n, total",
	}
	manyRows = work{
		remote{"many", "", "c text, id int, balance int, name text", "SELECT CELL, id, balance, name FROM accounts WHERE id <= 20000"},
		"SELECT * FROM query('SELECT id, balance, name FROM accounts WHERE id <= 20000') AS t(c cds, id int, balance int, name text)", "c, id, balance, name",
	}
)

func (w work) by(peer string) string {
	return "SELECT * FROM " + peer + "." + strings.Replace(w.call(), "(key)", "(:key)", 1)
}

func benchCalls(ctx context.Context, l *lab) error {
	f, err := l.newFleet(ctx, "4x4", true, inMemory)
	if err != nil {
		return err
	}
	works := []remote{function.remote, oneKey.remote, aggregate.remote, manyRows.remote, manyJSON.remote}
	if err := cmp.Or(f.onEach(ctx, append(accounts, "GRANT SELECT ON accounts TO narugn_user")...),
		f.installPLProxy(ctx, works...), f.installBouncer(ctx, works), f.installHops(ctx, works), f.installDblink(ctx, works),
		run(ctx, f.cells[0].url, "SELECT execute_sync('logic', $script$"+balanceLogic+"$script$)",
			function.create("public", "plproxy", fmt.Sprintf("CLUSTER '%s'; RUN ON %d; TARGET remote.%s;", plproxy, len(f.cells)-1, function.name)),
			fmt.Sprintf("CREATE ROLE %s LOGIN PASSWORD '%s' IN ROLE narugn_user", analyst, f.server.Password()), "CHECKPOINT")); err != nil {
		return err
	}
	for _, compare := range []func(context.Context) error{f.compareWithPeers, f.compareFarthest, f.compareJSON, f.compareUsers} {
		if err := compare(ctx); err != nil {
			return err
		}
	}
	return nil
}

const (
	packedName = "Narugn, packed"
	apartName  = "Narugn, a process a cell"
)

func (f *fleet) compareWithPeers(ctx context.Context) error {
	for _, c := range []struct {
		title string
		work
		clients int
		direct  string // what each database runs, for the floors
	}{
		{"a Logic function for one key, 1 client", function, 1, "SELECT * FROM cell_balance(ARRAY[$1], '{}')"},
		{"query for one key, 1 client", oneKey, 1, "SELECT balance, name FROM accounts WHERE id = $1"},
		{"a query that varies, 1 client", varying, 1, ""},
		{"a Logic function for one key, 32 clients", function, 32, ""},
		{"query for one key, 32 clients", oneKey, 32, ""},
		{"a query that varies, 32 clients", varying, 32, ""},
		{"an aggregate over 100,000 rows a cell", aggregate, 1, ""},
		{"320,000 rows returned", manyRows, 1, ""},
	} {
		own := load{sql: c.narugn, clients: c.clients, warmUp: 1}
		if c.clients > 1 {
			own.warmUp = f.lab.crowdWarmUp
		}
		peer := func(name, schema string) contender {
			shape := own
			if shape.sql = c.by(schema); shape.clients > 1 {
				shape.settle = map[string]int{plproxy: 10, bounced: 4, dblinking: 18, hopByHop: 15}[schema] // for 512 connections
			}
			return f.caller(name, nil, shape, c.digest)
		}
		contenders := []contender{
			peer("PL/Proxy RUN ON ALL", plproxy), f.caller(packedName, new(true), own, c.digest), f.caller(apartName, new(false), own, c.digest),
			peer("PL/Proxy with PgBouncer", bounced), peer("dblink loop", dblinking), peer("PL/Proxy hop by hop", hopByHop),
		}
		if c.direct != "" {
			contenders = append(contenders, f.floor(c.direct, true), f.floor(c.direct, false))
		}
		if err := f.lab.compare(ctx, c.title, contenders...); err != nil {
			return err
		}
	}
	return nil
}

func (f *fleet) compareFarthest(ctx context.Context) error {
	own := load{sql: farthest.narugn, clients: 1, warmUp: 1}
	return f.lab.compare(ctx, "a Logic function on the farthest cell, 1 client",
		f.caller("PL/Proxy RUN ON one", nil, load{sql: farthest.by("public"), clients: 1, warmUp: 1}, farthest.digest),
		f.caller(packedName, new(true), own, farthest.digest), f.caller(apartName, new(false), own, farthest.digest))
}

// compareJSON times single calls, which are too long for pgbench's reports.
func (f *fleet) compareJSON(ctx context.Context) error {
	own := func(name string, packed bool) contender {
		c := f.session(name, "NONE", manyJSON.narugn, manyJSON.digest)
		measure := c.measure
		c.measure = func(ctx context.Context) (time.Duration, error) {
			if err := f.up(ctx, packed); err != nil {
				return 0, err
			}
			return measure(ctx)
		}
		return c
	}
	return f.lab.compare(ctx, "query_json, 1 million rows",
		f.session("PL/Proxy RUN ON ALL", "NONE", manyJSON.by(plproxy), manyJSON.digest), own(packedName, true), own(apartName, false))
}

// analyst is a role that is only in narugn_user.
const analyst = "analyst"

func (f *fleet) compareUsers(ctx context.Context) error {
	login, err := url.Parse(f.cells[0].url)
	if err != nil {
		return err
	}
	login.User = url.UserPassword(analyst, f.server.Password())
	both := func(w work, shape load) []contender {
		shape.sql, shape.clients, shape.warmUp = w.narugn, 1, 1
		admin := f.caller(packedName+", an admin", new(true), shape, "")
		shape.url = login.String()
		return []contender{admin, f.caller(packedName+", a user", new(true), shape, "")}
	}
	peer := f.caller("PL/Proxy RUN ON ALL", nil, load{sql: oneKey.by(plproxy), clients: 1, warmUp: 1, reconnect: true}, "")
	return cmp.Or(
		f.lab.compare(ctx, "a user beside an admin: a Logic function", both(function, load{})...),
		f.lab.compare(ctx, "a user beside an admin: query", both(oneKey, load{})...),
		f.lab.compare(ctx, "first call on a new connection", append([]contender{peer}, both(oneKey, load{reconnect: true})...)...))
}

// caller is a contender that runs SQL through pgbench on the first cell, with the grid in a given form if packed is not nil.
// Under several clients it notes the most backends that any other database had.
func (f *fleet) caller(name string, packed *bool, shape load, digest string) contender {
	shape.url = cmp.Or(shape.url, f.cells[0].url)
	c := contender{name: name, note: new("")}
	most := 0
	c.measure = func(ctx context.Context) (time.Duration, error) {
		if packed != nil {
			if err := f.up(ctx, *packed); err != nil {
				return 0, err
			}
		}
		if shape.clients == 1 {
			return f.lab.pgbench(ctx, shape)
		}
		watching, stop := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		watcher.Go(func() { most = max(most, f.mostBackends(watching, packed != nil)) })
		took, err := f.lab.pgbench(ctx, shape)
		stop()
		watcher.Wait()
		*c.note = fmt.Sprintf("at most %d backends a cell", most)
		return took, err
	}
	if digest != "" {
		c.answer = f.digestOf(strings.ReplaceAll(shape.sql, ":key", "4711"), digest)
	}
	return c
}

// digestOf sums up some columns of a statement's rows, in any order.
func (f *fleet) digestOf(sql, columns string) func(context.Context) (string, error) {
	return func(ctx context.Context) (string, error) {
		return scalar(ctx, f.cells[0].url, fmt.Sprintf("SELECT count(*) || ' rows, ' || sum(hashtext(concat_ws('|', %s))) FROM (%s) AS answer", columns, sql))
	}
}

func (f *fleet) mostBackends(ctx context.Context, narugn bool) (most int) {
	conn, err := pgx.Connect(ctx, f.server.URL("postgres"))
	if err != nil {
		return 0
	}
	defer conn.Close(context.Background())
	for err == nil {
		time.Sleep(500 * time.Millisecond)
		var now int
		err = conn.QueryRow(ctx, `SELECT coalesce(max(n), 0) FROM (SELECT count(*) AS n FROM pg_stat_activity
			WHERE backend_type = 'client backend' AND datname LIKE 'narugn%' AND application_name <> 'pgbench'
			  AND (application_name LIKE 'narugn%') = $1 GROUP BY datname) AS counts`, narugn).Scan(&now)
		most = max(most, now)
	}
	return most
}
