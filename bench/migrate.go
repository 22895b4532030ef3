package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
)

func init() {
	register("migrate", "migrations and drift on 300 tenants of a stock server, beside loops over golang-migrate and pg_dump", benchMigrate)
}

// migrating is a fleet and its folder. The contenders take turns on the same databases, each with new files of the same kind.
type migrating struct {
	*stock
	folder, tool string
	version      int
	forties      int // times that addForty has run
}

func benchMigrate(ctx context.Context, l *lab) error {
	s, err := l.newStock(ctx, cmp.Or(*tenantCount, 300))
	if err != nil {
		return err
	}
	m := &migrating{stock: s, folder: filepath.Join(l.dir, "migrations"), tool: filepath.Join(l.dir, "migrate")}
	_, err = output(exec.CommandContext(ctx, "go", "build", "-C", l.root, "-tags", "pgx5", "-o", m.tool, "github.com/golang-migrate/migrate/v4/cmd/migrate"))
	if err = cmp.Or(err, os.Mkdir(m.folder, 0o755), m.add("-- The tenants start with the table orders."), s.adopt(ctx)); err != nil {
		return err
	}
	if err := s.serve(ctx); err != nil {
		return err
	}
	if err := s.narugnAs(ctx, "migrate", "baseline", m.folder, "--at", "1", "--db", s.first()); err != nil {
		return err
	}
	fmt.Printf("\n%d tenants\n", len(s.tenants))
	once := *l
	once.rounds = 1
	return errors.Join(
		m.compareUp(ctx, l, "one ALTER TABLE", func() error { return m.add(fmt.Sprintf("ALTER TABLE orders ADD note_%d text", m.version)) }),
		m.compareUp(ctx, l, "nothing to do", func() error { return nil }, m.floor()),
		m.compareUp(ctx, &once, "40 migrations, in one round", m.addForty),
		m.compareDrift(ctx),
	)
}

func (m *migrating) add(texts ...string) error {
	for _, text := range texts {
		m.version++
		if err := os.WriteFile(filepath.Join(m.folder, fmt.Sprintf("%06d_step.up.sql", m.version)), []byte(text+";\n"), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// addForty adds five tables, and seven changes to each.
func (m *migrating) addForty() error {
	m.forties++
	for range 5 {
		name := strings.NewReplacer("$t", fmt.Sprint("t", m.version))
		steps := []string{
			"CREATE TABLE $t (id bigserial PRIMARY KEY, name text NOT NULL, made timestamptz NOT NULL DEFAULT now())",
			"ALTER TABLE $t ADD amount numeric(12, 2)",
			"CREATE INDEX $t_made ON $t (made)",
			"ALTER TABLE $t ADD order_id int REFERENCES orders",
			"INSERT INTO $t (name, amount) VALUES ('first', 1), ('second', 2)",
			"ALTER TABLE $t ADD CHECK (amount > 0)",
			"ALTER TABLE $t ALTER amount SET DEFAULT 1",
			"GRANT SELECT ON $t TO shop",
		}
		for _, step := range steps {
			if err := m.add(name.Replace(step)); err != nil {
				return err
			}
		}
	}
	return nil
}

// loop runs a command for each tenant, eight at a time. In its arguments, {} is the tenant.
func (m *migrating) loop(ctx context.Context, command ...string) (string, error) {
	xargs := exec.CommandContext(ctx, "xargs", append([]string{"-P8", "-I{}"}, command...)...)
	xargs.Stdin = strings.NewReader(strings.Join(m.tenants, "\n"))
	return output(xargs)
}

func (m *migrating) eachURL() string { return strings.Replace(m.first(), m.tenants[0], "{}", 1) }

func (m *migrating) compareUp(ctx context.Context, l *lab, title string, prepare func() error, more ...contender) error {
	contend := func(name string, up func() error) contender {
		return contender{
			name: name,
			measure: func(context.Context) (time.Duration, error) {
				if err := prepare(); err != nil {
					return 0, err
				}
				return timed(up)
			},
			answer: func(ctx context.Context) (string, error) {
				return scalar(ctx, m.first(), fmt.Sprintf(`SELECT count(*) || ' tenants have the last version' FROM narugn.query('TABLE public.schema_migrations')
					AS (c narugn.cds, version bigint, dirty boolean) WHERE version = %d AND NOT dirty`, m.version))
			},
		}
	}
	return l.compare(ctx, title, append([]contender{
		contend("xargs -P8 migrate", func() error {
			_, err := m.loop(ctx, m.tool, "-path", m.folder, "-database", strings.Replace(m.eachURL(), "postgres://", "pgx5://", 1), "up")
			return err
		}),
		contend("Narugn", func() error { return m.narugnAs(ctx, "migrate", "up", m.folder, "--db", m.first()) }),
	}, more...)...)
}

// floor is the least that any tool has to do: connect to each tenant, and read its ledger.
func (m *migrating) floor() contender {
	return contender{name: "only reading each ledger", measure: func(ctx context.Context) (time.Duration, error) {
		return timed(func() error {
			var group errgroup.Group
			group.SetLimit(8)
			for _, tenant := range m.tenants {
				group.Go(func() error { return run(ctx, m.as("app", tenant), "TABLE schema_migrations") })
			}
			return group.Wait()
		})
	}}
}

// compareDrift has one tenant differ. The loop's dumps leave Narugn's schemas out.
func (m *migrating) compareDrift(ctx context.Context) error {
	// The tenants have the same twelve tables whichever comparisons have run.
	for m.only.MatchString("drift") && m.forties < 2 {
		if err := m.addForty(); err != nil {
			return err
		}
		if err := m.narugnAs(ctx, "migrate", "up", m.folder, "--db", m.first()); err != nil {
			return err
		}
	}
	const dump = `"$0" --schema-only --exclude-schema 'narugn*' "$1" | grep -v '^\\.*restrict'`
	pgDump, model := m.postgres.Path("pg_dump"), filepath.Join(m.dir, "model.sql")
	if err := run(ctx, m.as("app", m.tenants[len(m.tenants)/2]), `ALTER TABLE orders ADD stray int`); err != nil {
		return err
	}
	var looped, found string
	return m.compare(ctx, "drift", contender{
		name: "xargs -P8 pg_dump and diff",
		measure: func(ctx context.Context) (time.Duration, error) {
			return timed(func() (err error) {
				if _, err := output(exec.CommandContext(ctx, "sh", "-c", dump+` > "$2"`, pgDump, m.first(), model)); err != nil {
					return err
				}
				looped, err = m.loop(ctx, "sh", "-c", dump+` | diff - "$2" > /dev/null || echo "$3"`, pgDump, m.eachURL(), model, "{}")
				return err
			})
		},
		answer: func(context.Context) (string, error) { return looped, nil },
	}, contender{
		name: "Narugn",
		measure: func(ctx context.Context) (time.Duration, error) {
			drift := exec.CommandContext(ctx, m.narugn, "drift", "--db", m.first())
			return timed(func() error {
				printed, err := drift.Output()
				if _, found, _ = strings.Cut(string(printed), "Drift on"); drift.ProcessState.ExitCode() == 3 {
					return nil
				}
				return cmp.Or(err, errors.New("it found no drift"))
			})
		},
		answer: func(context.Context) (string, error) {
			return strings.Join(slices.DeleteFunc(strings.Fields(found), func(word string) bool { return !slices.Contains(m.tenants, word) }), "\n"), nil
		},
	})
}
