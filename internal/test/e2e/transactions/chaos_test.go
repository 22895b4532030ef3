package transactions_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/local/pgserver"
	"github.com/narugn/narugn/internal/test/testgrid"
)

var faults = flag.Int("faults", 5, "how many faults the bank goes through, on each kind of grid")

// operation is one change as its caller saw it. Each also writes its number to the table journal on its cells.
type operation struct {
	cells []int
	told  string // committed, rolled back or unknown
}

// bank moves money between cells and counts on all, and keeps the history.
type bank struct {
	*testgrid.Grid
	t *testing.T

	mu        sync.Mutex
	history   []*operation
	committed []int // in the order in which they were reported
	reads     int
	warnings  int
}

func TestABankKeepsItsBooksThroughFaults(t *testing.T) {
	for name, settings := range map[string]testgrid.Option{"stock": testgrid.Settings(nil), "prepared": withPrepared} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := &bank{Grid: testgrid.New(t, 2, 2, settings, quickToNotice, testgrid.OwnServer(2, 2)), t: t}
			b.Cells[0].Exec(t, `SELECT exec('CREATE TABLE account AS SELECT generate_series(0, 9) AS id, 100 AS balance;
				CREATE TABLE counter AS SELECT 0 AS n; CREATE TABLE journal (op int); CREATE INDEX ON journal (op)')`)
			ctx, stop := context.WithCancel(t.Context())
			var clients sync.WaitGroup
			for _, work := range []func(context.Context, *pgx.Conn) error{b.transfer, b.transfer, b.count, b.count, b.read} {
				clients.Go(func() { b.client(ctx, work) })
			}
			for n := range *faults {
				b.awaitProgress()
				b.strike(n % 5)
				b.Heal(t)
			}
			b.awaitProgress()
			stop()
			clients.Wait()
			b.check()
		})
	}
}

func (b *bank) locked(do func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	do()
}

// awaitProgress returns once changes commit and reads succeed again, which they would not if a cell were waiting for an admin.
func (b *bank) awaitProgress() {
	var commits, reads int
	b.locked(func() { commits, reads = len(b.committed), b.reads })
	testgrid.Eventually(b.t, func(context.Context) (err error) {
		b.locked(func() {
			if len(b.committed) < commits+3 || b.reads == reads {
				err = errors.New("the bank has stopped")
			}
		})
		return err
	})
}

func (b *bank) strike(kind int) {
	cell := b.Cells[rand.N(len(b.Cells))]
	endBackends := func(name string) {
		cell.Exec(b.t, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name LIKE $1 AND xact_start IS NOT NULL`, name)
	}
	switch kind {
	case 0:
		cell.Kill(b.t)
	case 1:
		cell.Freeze(b.t)
		time.Sleep(rand.N(3 * time.Second)) // sometimes for longer than its neighbours wait
		cell.Thaw(b.t)
	case 2:
		endBackends("narugn%")
	case 3:
		endBackends("bank")
	default:
		require.NoError(b.t, cell.Server.Stop(context.Background(), pgserver.Immediate))
	}
}

// client does some work again and again, each time on any cell.
func (b *bank) client(ctx context.Context, work func(context.Context, *pgx.Conn) error) {
	conns := make([]*pgx.Conn, len(b.Cells))
	for ctx.Err() == nil {
		i := rand.N(len(conns))
		patient, cancel := context.WithTimeout(context.Background(), testgrid.Patience)
		var err error
		if conns[i] == nil || conns[i].IsClosed() {
			config := b.Cells[i].Config(b.t)
			config.RuntimeParams["application_name"] = "bank"
			config.OnNotice = func(_ *pgconn.PgConn, n *pgconn.Notice) {
				if n.Code == "01N01" {
					b.locked(func() { b.warnings++ })
				}
			}
			conns[i], err = pgx.ConnectConfig(patient, config)
		}
		if err == nil {
			err = work(patient, conns[i])
		}
		assert.NoError(b.t, patient.Err(), "a call hung")
		if cancel(); err != nil {
			time.Sleep(20 * time.Millisecond)
		}
	}
	for _, conn := range conns {
		if conn != nil {
			conn.Close(context.Background())
		}
	}
}

// change runs some execs in a transaction, and records what the caller is told.
func (b *bank) change(ctx context.Context, conn *pgx.Conn, cells []int, execs func(op int) string) error {
	op, number := &operation{cells: cells, told: "rolled back"}, 0
	b.locked(func() { number, b.history = len(b.history), append(b.history, op) })
	// Under SERIALIZABLE the caller's own commit is the decision.
	begin := []string{"BEGIN", "BEGIN", "BEGIN ISOLATION LEVEL SERIALIZABLE"}[rand.N(3)]
	if _, err := conn.Exec(ctx, begin+";"+execs(number)); err != nil {
		_, lost := conn.Exec(ctx, "ROLLBACK")
		return errors.Join(err, lost)
	}
	_, err := conn.Exec(ctx, "COMMIT")
	b.locked(func() {
		switch refusal, ok := errors.AsType[*pgconn.PgError](err); {
		case err == nil:
			op.told, b.committed = "committed", append(b.committed, number)
		case !ok || refusal.SeverityUnlocalized != "ERROR" || refusal.Code == "40003":
			op.told = "unknown"
		}
	})
	return err
}

func (b *bank) transfer(ctx context.Context, conn *pgx.Conn) error {
	cells, amount := rand.Perm(len(b.Cells))[:2], 1+rand.N(20)
	return b.change(ctx, conn, cells, func(op int) (sql string) {
		for i, cell := range cells {
			sql += fmt.Sprintf(`SELECT exec('UPDATE account SET balance = balance + %d WHERE id = %d; INSERT INTO journal VALUES (%d)', '%v');`,
				amount*(2*i-1), rand.N(10), op, b.Cells[cell].At)
		}
		return sql
	})
}

func (b *bank) count(ctx context.Context, conn *pgx.Conn) error {
	return b.change(ctx, conn, []int{0, 1, 2, 3}, func(op int) string {
		return fmt.Sprintf(`SELECT exec('UPDATE counter SET n = n + 1; INSERT INTO journal VALUES (%d)')`, op)
	})
}

// read checks that every cell which answers has the changes that were last reported committed.
func (b *bank) read(ctx context.Context, conn *pgx.Conn) error {
	var recent []int
	want := make([]int, len(b.Cells))
	b.locked(func() {
		recent = slices.Clone(b.committed[max(0, len(b.committed)-50):])
		for _, number := range recent {
			for _, cell := range b.history[number].cells {
				want[cell]++
			}
		}
	})
	if _, err := conn.Exec(ctx, "SET narugn.partial = on"); err != nil {
		return err
	}
	rows, err := testgrid.TryRows(ctx, conn, `SELECT * FROM query('SELECT count(*) FROM journal WHERE op = ANY ($1::int[])', params => ARRAY[$1::int[]::text]) AS t(c cds, n bigint)`,
		append([]int{-1}, recent...))
	for i, cell := range b.Cells {
		for _, row := range rows {
			if count, found := strings.CutPrefix(row, cell.At.String()+"|"); found && err == nil {
				assert.Equal(b.t, fmt.Sprint(want[i]), count, "a call read %v without a change that was reported committed", cell.At)
			}
		}
	}
	if len(rows) == len(b.Cells) {
		b.locked(func() { b.reads++ })
	}
	time.Sleep(5 * time.Millisecond)
	return err
}

func (b *bank) check() {
	t, s := b.t, scene{Grid: b.Grid, t: b.t, a: b.Cells[0]}
	s.requireNothingLeft()
	s.a.WaitRows(t, `SELECT sum(balance), count(DISTINCT n) FROM query('SELECT sum(balance), (TABLE counter) FROM account') AS t(c cds, balance bigint, n int)`, "4000|1")
	found := map[string][]int{}
	for i, cell := range b.Cells {
		cell.WaitRows(t, `SELECT count(*) FROM pg_locks WHERE relation IN ('account'::regclass, 'counter'::regclass) AND mode = 'RowExclusiveLock'
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`, "0")
		for _, op := range cell.Rows(t, `TABLE journal`) {
			found[op] = append(found[op], i)
		}
	}
	tally, counted := map[string]int{}, 0
	for number, op := range b.history {
		on := found[fmt.Sprint(number)]
		if tally[op.told]++; len(on) == len(b.Cells) {
			counted++
		}
		if op.told == "committed" || op.told == "unknown" && on != nil {
			assert.ElementsMatch(t, op.cells, on, "change %d was reported %s", number, op.told)
		} else {
			assert.Empty(t, on, "change %d was reported %s", number, op.told)
		}
	}
	assert.Equal(t, []string{fmt.Sprint(counted)}, s.a.Rows(t, `TABLE counter`))
	t.Logf("%d faults: %v, %d finished later, %d whole reads", *faults, tally, b.warnings, b.reads)
}
