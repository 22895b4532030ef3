package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/tpch"
)

func init() {
	register("onedb", "the grid as one database on 16 cells, and TPC-H on 4, beside postgres_fdw", benchOneDatabase)
}

var shop = []string{
	`CREATE TABLE customers AS SELECT n AS id, 'region ' || n % 20 AS region FROM generate_series(1, 10000) AS n`,
	`CREATE TABLE orders AS SELECT n AS id, (n * 7919::bigint % 10000 + 1)::int AS customer_id, date '2024-01-01' + n % 730 AS day,
		((n * 104729::bigint + (here()).x * 4 + (here()).y) % 1000003 * 0.01)::numeric(10,2) AS total FROM generate_series(1, 100000) AS n`,
	`ALTER TABLE customers ADD PRIMARY KEY (id)`, `ALTER TABLE orders ADD PRIMARY KEY (id)`, `VACUUM (FREEZE, ANALYZE) customers, orders`,
}

// shopQuestion is one statement, with the best way found to split it by hand. The peer's is the same unless it is given.
type shopQuestion struct{ title, sql, byHand, peer string }

func byHand(outer, inner, columns, rest string) string {
	return fmt.Sprintf("SELECT %s FROM query($$%s$$) AS t(c cds, %s) %s", outer, inner, columns, rest)
}

var shopQuestions = []shopQuestion{
	{
		title: "count and sum", sql: "SELECT count(*), sum(total) FROM orders",
		byHand: byHand("sum(n), sum(s)", "SELECT count(*), sum(total) FROM orders", "n bigint, s numeric", ""),
	},
	{
		title: "an average by month", sql: "SELECT date_trunc('month', day::timestamp), avg(total) FROM orders GROUP BY 1 ORDER BY 1",
		byHand: byHand("m, sum(s) / sum(n)", "SELECT date_trunc('month', day::timestamp), count(total), sum(total) FROM orders GROUP BY 1", "m timestamp, n bigint, s numeric", "GROUP BY 1 ORDER BY 1"),
	},
	{
		title: "top 10", sql: "SELECT id, total FROM orders ORDER BY total DESC, id LIMIT 10",
		byHand: byHand("id, total", "SELECT id, total FROM orders ORDER BY total DESC, id LIMIT 10", "id int, total numeric", "ORDER BY total DESC, id LIMIT 10"),
	},
	{
		title: "count(DISTINCT)", sql: "SELECT count(DISTINCT customer_id) FROM orders",
		byHand: byHand("count(DISTINCT id)", "SELECT DISTINCT customer_id FROM orders", "id int", ""),
	},
	{
		title: "a median", sql: "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY total::float8) FROM orders",
		byHand: byHand("percentile_cont(0.5) WITHIN GROUP (ORDER BY total)", "SELECT total::float8 FROM orders", "total float8", ""),
	},
	{
		title: "a join with grouping", sql: "SELECT region, sum(total) FROM orders o JOIN customers c ON c.id = o.customer_id GROUP BY 1 ORDER BY 1",
		peer:   "SELECT region, sum(total) FROM orders o JOIN customers c ON c.id = o.customer_id AND c.cell = o.cell GROUP BY 1 ORDER BY 1",
		byHand: byHand("region, sum(s)", "SELECT region, sum(total) FROM orders o JOIN customers c ON c.id = o.customer_id GROUP BY 1", "region text, s numeric", "GROUP BY 1 ORDER BY 1"),
	},
}

var sumOfKey = shopQuestion{
	sql:    "SELECT sum(total) FROM orders WHERE id = :key",
	byHand: "SELECT sum(s) FROM query('SELECT sum(total) FROM orders WHERE id = $1', params => ARRAY[:key]::text[]) AS t(c cds, s numeric)",
}

const (
	peerName    = "postgres_fdw"
	portName    = "Narugn's grid port"
	tpchScale   = 0.05
	tpchTitle   = "TPC-H"
	tpchTimeout = 20 * time.Second
)

func benchOneDatabase(ctx context.Context, l *lab) error {
	if l.only.String() != tpchTitle {
		if err := benchShop(ctx, l); err != nil {
			return err
		}
		l.cleanUp()
	}
	if !l.only.MatchString(tpchTitle) {
		return nil
	}
	return benchTPCH(ctx, l)
}

func benchShop(ctx context.Context, l *lab) error {
	f, err := l.newFleet(ctx, "4x4", true, inMemory)
	if err != nil {
		return err
	}
	if err := f.onEach(ctx, shop...); err != nil {
		return err
	}
	peer, err := f.federate(ctx, "orders", "customers")
	if err != nil {
		return err
	}
	var sessions []*session
	for _, url := range []string{peer, f.cells[0].GridURL, f.cells[0].url} {
		s, err := l.newSession(ctx, url)
		if err != nil {
			return err
		}
		sessions = append(sessions, s)
	}
	for _, q := range shopQuestions {
		err := l.compare(ctx, q.title, sessions[0].asks(peerName, cmp.Or(q.peer, q.sql)), sessions[1].asks(portName, q.sql), sessions[2].asks("query, split by hand", q.byHand))
		if err != nil {
			return err
		}
	}
	for _, clients := range []int{1, 32} {
		under := func(name, url, sql string, settle int) contender {
			return contender{name: name, measure: func(ctx context.Context) (time.Duration, error) {
				return l.pgbench(ctx, load{url: url, sql: sql, clients: clients, warmUp: 1, settle: settle * (clients / 32)})
			}}
		}
		err := l.compare(ctx, fmt.Sprintf("a sum for one key, %d at once", clients), under(peerName, peer, sumOfKey.sql, 12), // for 512 connections
			under(portName, f.cells[0].GridURL, sumOfKey.sql, 0), under("query, split by hand", f.cells[0].url, sumOfKey.byHand, 0))
		if err != nil {
			return err
		}
	}
	return nil
}

func benchTPCH(ctx context.Context, l *lab) error {
	f, err := l.newFleet(ctx, "2x2", true, inMemory)
	if err != nil {
		return err
	}
	for i, c := range f.cells {
		if err := run(ctx, c.url, tpch.Load(tpchScale, i, len(f.cells)), "VACUUM (FREEZE)"); err != nil {
			return err
		}
	}
	url, err := f.federate(ctx, tpch.Tables...)
	if err != nil {
		return err
	}
	peer, err := l.newSession(ctx, url, fmt.Sprint("SET statement_timeout = ", tpchTimeout.Milliseconds()))
	if err != nil {
		return err
	}
	port, err := l.newSession(ctx, f.cells[0].GridURL, "SET narugn.joins = 'grid'")
	if err != nil {
		return err
	}
	var totals [2]time.Duration
	for i, sql := range tpch.Queries() {
		var took [2]time.Duration
		var answers [2]string
		for j, s := range []*session{peer, port} {
			if took[j], err = timed(func() (err error) { answers[j], err = s.ask(ctx, sql); return err }); err != nil && took[j] < tpchTimeout {
				return fmt.Errorf("query %d: %w", i+1, err)
			}
			totals[j] += took[j]
		}
		note := ""
		if took[0] >= tpchTimeout {
			note = "the peer was stopped"
		} else if answers[0] != answers[1] {
			return fmt.Errorf("query %d: the answers differ", i+1)
		}
		fmt.Printf("  query %2d  %s %9s  Narugn %9s  %.2fx  %s\n", i+1, peerName, brief(took[0]), brief(took[1]), float64(took[0])/float64(took[1]), note)
	}
	fmt.Printf("  all 22    %s %9s  Narugn %9s  %.2fx\n", peerName, brief(totals[0]), brief(totals[1]), float64(totals[0])/float64(totals[1]))
	return nil
}

// federate makes a database in which each table has a foreign partition for each cell, and returns its URL.
// The partition's key is a constant of a view in the cell. Scans are asynchronous, and joins and aggregates go by partition.
func (f *fleet) federate(ctx context.Context, tables ...string) (string, error) {
	const name = "federated"
	err := run(ctx, f.server.URL("postgres"), "CREATE DATABASE "+name,
		"ALTER DATABASE "+name+" SET enable_partitionwise_aggregate = on", "ALTER DATABASE "+name+" SET enable_partitionwise_join = on", "ALTER DATABASE "+name+" SET jit = off")
	statements := []string{"CREATE EXTENSION postgres_fdw"}
	for i, c := range f.cells {
		statements = append(statements,
			fmt.Sprintf(`CREATE SERVER cell%d FOREIGN DATA WRAPPER postgres_fdw
				OPTIONS (host '127.0.0.1', port '%d', dbname '%s', sslmode 'require', async_capable 'true', fetch_size '10000')`, i, f.server.Port(), c.database()),
			fmt.Sprintf("CREATE USER MAPPING FOR PUBLIC SERVER cell%d OPTIONS (user '%s', password '%s')", i, pgserver.Superuser, f.server.Password()))
	}
	for _, table := range tables {
		columns, lookErr := scalar(ctx, f.cells[0].url, `SELECT string_agg(attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
			FROM pg_attribute WHERE attrelid = '`+table+`'::regclass AND attnum > 0`)
		statements = append(statements, fmt.Sprintf("CREATE TABLE %s (cell int, %s) PARTITION BY LIST (cell)", table, columns))
		for i, c := range f.cells {
			err = cmp.Or(err, lookErr, run(ctx, c.url, fmt.Sprintf("CREATE VIEW %s_%d AS SELECT %[2]d AS cell, * FROM %[1]s", table, i)))
			statements = append(statements, fmt.Sprintf("CREATE FOREIGN TABLE %s_%d PARTITION OF %[1]s FOR VALUES IN (%[2]d) SERVER cell%[2]d", table, i))
		}
		statements = append(statements, "ANALYZE "+table)
	}
	return f.server.URL(name), cmp.Or(err, run(ctx, f.server.URL(name), append(statements, "CHECKPOINT")...))
}

// session is a client that stays connected, since the peer keeps its connections to the cells in the calling session.
type session struct{ conn *pgconn.PgConn }

func (l *lab) newSession(ctx context.Context, url string, setUp ...string) (*session, error) {
	conn, err := pgconn.Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	l.atEnd(func() { _ = conn.Close(context.Background()) }) // its server is stopped next
	return &session{conn}, conn.Exec(ctx, strings.Join(setUp, ";")).Close()
}

func (s *session) ask(ctx context.Context, sql string) (string, error) {
	result := s.conn.ExecParams(ctx, sql, nil, nil, nil, nil).Read()
	return fmt.Sprintf("%s", result.Rows), result.Err
}

// asks is a contender that runs a statement once unmeasured, and then for at least a quarter of a second in each round.
func (s *session) asks(name, sql string) contender {
	var answer string
	return contender{name: name, answer: func(context.Context) (string, error) { return answer, nil }, measure: func(ctx context.Context) (_ time.Duration, err error) {
		if answer == "" {
			answer, err = s.ask(ctx, sql)
		}
		began, runs := time.Now(), 0
		for ; err == nil && time.Since(began) < time.Second/4; runs++ {
			_, err = s.ask(ctx, sql)
		}
		return time.Since(began) / time.Duration(max(runs, 1)), err
	}}
}
