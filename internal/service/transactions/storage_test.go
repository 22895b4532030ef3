package transactions

import (
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// start serves a database as the cell "here". The cell "away" is on its map, and does not answer.
func start(t *testing.T, on *testgrid.Database) *Service {
	logger := slog.New(slog.DiscardHandler)
	node := grid.NewNode(grid.Options{DeadAfter: testgrid.Patience, Logger: logger})
	server := on.Own(t)
	require.NoError(t, server.Start(t.Context()))
	db := on.Claim(t, server)
	s := New(node, db, commit.NewShared(), logger)
	t.Cleanup(func() {
		node.Close()
		s.Close()
	})
	require.NoError(t, db.Start(t.Context()))
	require.NoError(t, node.Join(&wire.Record{Id: "here", X: 1, Y: 1}, []*wire.Record{{Id: "away", X: 2, Y: 1}}))
	return s
}

func TestOldRecordsGoOnceNoOrderCanComeForThem(t *testing.T) {
	db := testgrid.NewDatabase(t)
	s := start(t, db)
	add := func(id commit.ID, coordinator, label string) {
		db.Exec(t, `INSERT INTO narugn.change VALUES ($1::text::uuid, $2, now(), '', '', '', $3, 'committed')`, id, coordinator, label)
	}
	old := func(n int) commit.ID { return commit.ID(fmt.Sprintf("%032x", n)) }
	add(old(1), "here", "old")
	add(old(2), "away", "its coordinator is down")
	add(old(3), "here", "unfinished")
	add(commit.NewID(), "here", "new")
	_, err := s.Begin(commit.Info{ID: old(3)}, 0)
	require.NoError(t, err)
	_, err = s.prune(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"its coordinator is down", "unfinished", "new"}, db.Rows(t, `SELECT sql FROM narugn.change ORDER BY id`))
}

func TestADecisionThatWasGivenUpCannotArriveLater(t *testing.T) {
	db := testgrid.NewDatabase(t)
	s := (*storage)(start(t, db))
	stale := s.epoch.Load()
	_, err := s.Decisions(t.Context())
	require.NoError(t, err)
	s.epoch.Store(stale)
	require.Error(t, s.Store(t.Context(), []*commit.Decision{{Info: commit.Info{ID: commit.NewID()}}}, nil))
	assert.Empty(t, db.Rows(t, `TABLE narugn.change_decision`))
}

func TestAnOwnerThatIsNoSuperuserFinishesAUsersPreparedTransaction(t *testing.T) {
	server := testgrid.NewServer(t, map[string]string{"max_prepared_transactions": "4"})
	server.Manage(t)
	db := server.CreateOwned(t, "tenant")
	s := (*storage)(start(t, db))
	prepared, admin := commit.Prepared{ID: commit.NewID(), Coordinator: "away"}, server.Database(db.Name)
	admin.Exec(t, `CREATE ROLE clerk IN ROLE narugn_user; CREATE TABLE done (); GRANT INSERT ON done TO clerk`)
	admin.Caller(t, "SET ROLE clerk", "BEGIN; INSERT INTO done DEFAULT VALUES; PREPARE TRANSACTION '"+(*Service)(s).preparedName(prepared)+"'")
	admin.Caller(t, "SET ROLE pg_monitor", "BEGIN; PREPARE TRANSACTION 'narugn:"+string(commit.NewID())+":away:here'")

	testgrid.LetOwnerGrant(t, admin, "app", "clerk")

	found, err := s.Prepared(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []commit.Prepared{prepared}, found, "another role's is not the cell's, whatever its name")
	require.NoError(t, s.FinishPrepared(t.Context(), prepared, true))
	assert.Len(t, admin.Rows(t, `TABLE done`), 1)
}

func TestACellDropsRecordsThatAreOldOrTooMany(t *testing.T) {
	db := testgrid.NewDatabase(t)
	s := start(t, db)
	const add = `INSERT INTO narugn.change SELECT rpad(lpad(to_hex((extract(epoch FROM at) * 1000)::int8), 12, '0'), 32, '0')::uuid, '', at, '', '', '', '', 'committed'
		FROM generate_series(1, $2::int) AS n, LATERAL (SELECT now() - $1::interval - n * interval '1 ms') AS made(at)`
	for _, c := range []struct {
		age   time.Duration
		added int
		kept  string
	}{{KeptFor, 5, "0"}, {KeptFor - time.Hour, 5, "5"}, {time.Hour, KeptRecords, fmt.Sprint(KeptRecords)}} {
		db.Exec(t, add, c.age, c.added)
		_, err := s.prune(t.Context())
		require.NoError(t, err)
		assert.Equal(t, []string{c.kept}, db.Rows(t, `SELECT count(*) FROM narugn.change`))
	}
	assert.True(t, s.expiry.Stop(), "it comes back for the oldest by itself")
}

func TestAServersCellsShareHalfOfItsPreparedTransactions(t *testing.T) {
	var records []*wire.Record
	for x := range int32(7) {
		records = append(records, &wire.Record{Id: fmt.Sprint(x), X: x, Server: &wire.Server{Id: fmt.Sprint(x / 5)}})
	}
	for _, limit := range []int{0, 1, 3, 10, 101} {
		taken, m := 0, grid.MapOf(records)
		for _, m.Self = range m.Members[:5] {
			s := slots{server: limit, taken: map[commit.ID]bool{}}
			for s.take(m, commit.NewID()) {
				taken++
			}
		}
		assert.Equal(t, limit/2, taken)
	}
}
