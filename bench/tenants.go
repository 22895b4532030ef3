package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/link"
	"github.com/narugn/narugn/internal/local/pgserver"
)

func init() {
	register("tenants", "1,000 tenants on a stock server beside an application, and a psql loop", benchTenants)
}

var tenantCount = flag.Int("tenants", 0, "databases of the suites tenants and migrate (default 1,000 and 300)")

// stock is a server with PostgreSQL's own settings, whose tenants belong to a role that is no superuser.
type stock struct {
	*lab
	server  *pgserver.Server
	tenants []string
	made    int
	area    string
	serving *exec.Cmd
}

const smallQuery = `SELECT count(*) FROM orders`

func benchTenants(ctx context.Context, l *lab) error {
	s, err := l.newStock(ctx, cmp.Or(*tenantCount, 1000))
	if err != nil {
		return err
	}
	app, err := s.runApplication(ctx)
	if err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{s.timeAdoption, s.timeSweeps, s.timeChanges, s.measureIdle, s.churn} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	fmt.Printf("\nNarugn's connections at the peak: %d. Logins refused to the application: %d of %d.\n", app.peak.Load(), app.refused.Load(), app.logins.Load())
	return nil
}

func (l *lab) newStock(ctx context.Context, tenants int) (s *stock, err error) {
	s = &stock{lab: l, area: fmt.Sprintf("1,1..%[1]d,%[1]d", int(math.Sqrt(float64(tenants)))+2)}
	if s.server, err = pgserver.Open(pgserver.Config{Dir: filepath.Join(l.dir, "stock"), Settings: map[string]string{"max_connections": "100"}}); err != nil {
		return nil, err
	}
	l.atEnd(func() { _ = s.server.Stop(context.Background(), pgserver.Immediate) }) // its folder is deleted next
	if err := s.server.Start(ctx); err != nil {
		return nil, err
	}
	err = cmp.Or(
		run(ctx, s.server.URL("template1"), `CREATE EXTENSION dblink`, `CREATE ROLE app LOGIN CREATEROLE PASSWORD 'app'`, `CREATE ROLE shop LOGIN PASSWORD 'shop'`),
		run(ctx, s.server.URL("postgres"), `CREATE DATABASE model OWNER app`, `CREATE DATABASE shop OWNER shop`),
		run(ctx, s.as("app", "model"), `CREATE TABLE orders (id int PRIMARY KEY, total int)`, `INSERT INTO orders SELECT n, n FROM generate_series(1, 100) AS n`),
	)
	return s, cmp.Or(err, s.create(ctx, tenants))
}

// as is the URL of a role whose password is its name.
func (s *stock) as(role, database string) string {
	address, _ := url.Parse(s.server.URL(database)) // the server has made it
	address.User = url.UserPassword(role, role)
	return address.String()
}

// create makes more tenants. That alone is done without fsync, as it is no part of what is timed.
func (s *stock) create(ctx context.Context, count int) error {
	statements := []string{`ALTER SYSTEM SET fsync = off`, `SELECT pg_reload_conf()`}
	for range count {
		s.made++
		s.tenants = append(s.tenants, fmt.Sprintf("t%05d", s.made))
		statements = append(statements, fmt.Sprintf(`CREATE DATABASE t%05d OWNER app TEMPLATE model STRATEGY file_copy`, s.made))
	}
	defer syscall.Sync()
	return run(ctx, s.server.URL("postgres"), append(statements, `ALTER SYSTEM RESET fsync`, `SELECT pg_reload_conf()`)...)
}

const narugnsConnections = `SELECT count(*) FROM pg_stat_activity WHERE application_name LIKE 'narugn%'`

type application struct{ peak, logins, refused atomic.Int64 }

// runApplication holds 60 connections with pgbench, opens five more a second, and counts Narugn's.
func (s *stock) runApplication(ctx context.Context) (*application, error) {
	shop, app := s.as("shop", "shop"), new(application)
	if _, err := output(exec.CommandContext(ctx, s.postgres.Path("pgbench"), "--initialize", shop)); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	s.atEnd(stop)
	watcher, err := pgx.Connect(ctx, s.server.URL("postgres"))
	if err != nil {
		return nil, err
	}
	go func() {
		for held := int64(0); watcher.QueryRow(ctx, narugnsConnections).Scan(&held) == nil; time.Sleep(50 * time.Millisecond) {
			app.peak.Store(max(app.peak.Load(), held))
		}
	}()
	go func() {
		for ; ctx.Err() == nil; time.Sleep(200 * time.Millisecond) {
			if app.logins.Add(1); run(ctx, shop, "SELECT 1") != nil {
				app.refused.Add(1)
			}
		}
	}()
	return app, exec.CommandContext(ctx, s.postgres.Path("pgbench"), "--client=60", "--rate=50", "--time=86400", shop).Start()
}

func (s *stock) narugnAs(ctx context.Context, args ...string) error {
	_, err := output(exec.CommandContext(ctx, s.narugn, args...))
	return err
}

func (s *stock) adopt(ctx context.Context) error {
	return s.narugnAs(ctx, "adopt", "--pg", s.as("app", "postgres"), "--match", "t*", "--area", s.area)
}

// report prints how long some work takes.
func report(title string, work func() error) error {
	took, err := timed(work)
	if err != nil {
		return fmt.Errorf("%s: %w", title, err)
	}
	fmt.Printf("%s: %s\n", title, brief(took))
	return nil
}

const sweep = `SELECT count(*), sum(n) FROM narugn.query('` + smallQuery + `') AS (c narugn.cds, n bigint)`

func (s *stock) first() string { return s.as("app", s.tenants[0]) }

func (s *stock) serve(ctx context.Context) error {
	secret := filepath.Join(s.dir, "secret")
	log, err := os.Create(filepath.Join(s.dir, "serve.log"))
	if err = cmp.Or(err, os.WriteFile(secret, []byte(link.NewSecret()), 0o600)); err != nil {
		return err
	}
	defer log.Close()
	s.serving = exec.CommandContext(ctx, s.narugn, "serve", "--pg", s.as("app", "postgres"), "--secret-file", secret,
		"--listen", "127.0.0.1:0", "--sql-listen", "127.0.0.1:0", "--http-listen", "127.0.0.1:0")
	s.serving.Stderr = log
	if err := s.serving.Start(); err != nil {
		return err
	}
	s.atEnd(func() { _ = cmp.Or(s.serving.Process.Signal(syscall.SIGTERM), s.serving.Wait()) }) // its server is deleted next
	for deadline := time.Now().Add(10 * time.Minute); ; time.Sleep(200 * time.Millisecond) {
		up, err := scalar(ctx, s.first(), `SELECT count(*) FROM narugn.cells WHERE state = 'up'`)
		if up == strconv.Itoa(len(s.tenants)) {
			return nil
		} else if ctx.Err() != nil || time.Now().After(deadline) {
			return fmt.Errorf("%q cells are up: %w", up, err)
		}
	}
}

func (s *stock) timeAdoption(ctx context.Context) error {
	fmt.Printf("\n%d tenants\n", len(s.tenants))
	if err := report("adopt", func() error { return s.adopt(ctx) }); err != nil {
		return err
	}
	if err := report("serve --pg, until every tenant is up", func() error { return s.serve(ctx) }); err != nil {
		return err
	}
	return cmp.Or(s.create(ctx, 1), report("adopt one more", func() error { return s.adopt(ctx) }))
}

func (s *stock) timeSweeps(ctx context.Context) error {
	var looped, swept string
	psql := func(args ...string) *exec.Cmd { return exec.CommandContext(ctx, s.postgres.Path("psql"), args...) }
	err := s.compare(ctx, "one small query on every tenant", contender{
		name: "xargs -P8 psql",
		measure: func(ctx context.Context) (time.Duration, error) {
			loop := exec.CommandContext(ctx, "xargs", "-P8", "-I{}", s.postgres.Path("psql"), "-XAtc", smallQuery, strings.Replace(s.first(), s.tenants[0], "{}", 1))
			loop.Stdin = strings.NewReader(strings.Join(s.tenants, "\n"))
			return timed(func() (err error) { looped, err = output(loop); return err })
		},
		answer: func(context.Context) (string, error) {
			return fmt.Sprint(len(strings.Fields(looped)), "|", 100*strings.Count(looped, "100")), nil
		},
	}, contender{
		name: "Narugn",
		measure: func(context.Context) (time.Duration, error) {
			return timed(func() (err error) { swept, err = output(psql("-XAtc", sweep, s.first())); return err })
		},
		answer: func(context.Context) (string, error) { return swept, nil },
	})
	if err != nil {
		return err
	}
	conn, err := pgx.Connect(ctx, s.first())
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var times []time.Duration
	sweeping := make(chan error, 1)
	go func() { sweeping <- run(ctx, s.first(), sweep) }()
	for ; len(sweeping) == 0 && err == nil; time.Sleep(50 * time.Millisecond) {
		var took time.Duration
		took, err = timed(func() error {
			_, err := conn.Exec(ctx, `SELECT * FROM narugn.query('SELECT total FROM orders WHERE id = 7', $1) AS (c narugn.cds, total int)`, "db="+s.tenants[rand.IntN(len(s.tenants))])
			return err
		})
		times = append(times, took)
	}
	fmt.Printf("\na query on one tenant, at random, during that sweep: %s, and %s at worst\n", brief(median(times)), brief(slices.Max(times)))
	return cmp.Or(<-sweeping, err)
}

func (s *stock) timeChanges(ctx context.Context) error {
	for _, change := range [][2]string{
		{"an atomic exec", `SELECT narugn.exec('INSERT INTO orders VALUES (0, 0)')`},
		{"a Logic load", `SELECT narugn.logic_deploy($$CREATE FUNCTION task_purge(lo bigint, hi bigint, payload text[]) RETURNS SETOF int
			LANGUAGE sql AS 'DELETE FROM public.orders WHERE id = 0 RETURNING id'$$)`},
	} {
		if err := report(change[0], func() error { return run(ctx, s.first(), change[1]) }); err != nil {
			return err
		}
	}
	return report("a job_each", func() error {
		id, err := scalar(ctx, s.first(), `narugn.job_each('purge')`)
		return cmp.Or(err, run(ctx, s.first(), `SELECT narugn.job_wait('`+id+`')`))
	})
}

func (s *stock) measureIdle(ctx context.Context) error {
	pid := []int32{int32(s.serving.Process.Pid)}
	busy, _, err := usage(pid)
	if err != nil {
		return err
	}
	time.Sleep(40 * time.Second)
	_, before, _ := usage(pid) // the next call has the same error
	time.Sleep(20 * time.Second)
	idle, after, err := usage(pid)
	held, failed := scalar(ctx, s.server.URL("postgres"), narugnsConnections)
	fmt.Printf("the process's memory after all that: %d MB\nafter a minute idle: %d MB, %s%% of a core, connections: %s\n", busy>>20, idle>>20, figure((after-before)/20*100), held)
	return cmp.Or(err, failed)
}

// churn drops six tenants in ten and adopts three, in random order, while calls run.
func (s *stock) churn(ctx context.Context) error {
	var calls, failures atomic.Int64
	caller, leaving := s.first(), slices.Clone(s.tenants[1:])
	rand.Shuffle(len(leaving), func(i, j int) { leaving[i], leaving[j] = leaving[j], leaving[i] })
	leaving = leaving[:len(s.tenants)*6/10]
	calling, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		for calling.Err() == nil {
			if err := run(calling, caller, sweep); err != nil && calling.Err() == nil {
				failures.Add(1)
				fmt.Println(err)
			}
			calls.Add(1)
		}
	}()
	err := report(fmt.Sprintf("uninstall and drop %d, and adopt %d", len(leaving), len(leaving)/2), func() error {
		for batch := range slices.Chunk(leaving, 20) {
			for _, name := range batch {
				if err := s.narugnAs(ctx, "uninstall", "--db", s.as("app", name)); err != nil {
					return err
				}
				if err := run(ctx, s.server.URL("postgres"), "DROP DATABASE "+name); err != nil {
					return err
				}
			}
			if err := errors.Join(s.create(ctx, len(batch)/2), s.adopt(ctx)); err != nil {
				return err
			}
		}
		return nil
	})
	fmt.Printf("calls on every tenant that failed meanwhile: %d of %d\n", failures.Load(), calls.Load())
	return err
}
