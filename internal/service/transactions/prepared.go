package transactions

import (
	"cmp"
	"context"
	"strings"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"
	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/postgres/owner"
	"github.com/narugn/narugn/internal/postgres/pool"
)

// slots is a cell's share of its server's prepared transactions. The server's cells divide half of them
// by their places on the map, so they need not ask each other.
type slots struct {
	mu     sync.Mutex
	server int // max_prepared_transactions
	known  *grid.Map
	share  int
	taken  map[commit.ID]bool
}

func (s *slots) read(ctx context.Context, conn *pgx.Conn) error {
	var server int
	err := conn.QueryRow(ctx, `SELECT pg_catalog.current_setting('max_prepared_transactions')::pg_catalog.int4`).Scan(&server)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.server, s.known = server, nil
	return err
}

func (s *slots) allowed() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.server
}

func (s *slots) take(m *grid.Map, id commit.ID) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.known != m {
		s.known, s.share = m, shareOf(m, s.server/2)
	}
	if len(s.taken) >= s.share {
		return false
	}
	s.taken[id] = true
	return true
}

func shareOf(m *grid.Map, total int) int {
	if m.Self == nil {
		return 0
	}
	cells, rank := 0, 0
	for _, member := range m.Members {
		if member == m.Self {
			rank = cells
		}
		if member.GetServer().GetId() == m.Self.GetServer().GetId() {
			cells++
		}
	}
	return (total + cells - 1 - rank) / cells
}

func (s *slots) free(id commit.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.taken, id)
}

// unpreparable has the SQL, by its hash, that PostgreSQL has lately refused to prepare.
var unpreparable, _ = lru.New[uint64, struct{}](1024) // fails only for a size below one

// mayPrepare guesses whether PostgreSQL will prepare the transaction, which it does not after NOTIFY or with a temporary table.
// A wrong guess costs a second run. That cannot return the same keys, so a change that has returned rows looks harder.
func (t *Tx) mayPrepare(ctx context.Context) bool {
	if t.staysOpen || t.service.slots.allowed() < 2 {
		return false
	}
	seen := t.witness()
	if seen.notifies || unpreparable.Contains(seen.text) {
		return false
	}
	if !seen.returned {
		return true
	}
	var answer postgres.Last
	_, err := t.conn.Run(ctx, postgres.Work{Mode: postgres.ReadOnly, Statements: []postgres.Statement{{SQL: `SELECT narugn._may_notify()`}}}, &answer)
	return err == nil && string(answer.Value) == "f"
}

// preparedName says which cell decides. It is unique on the server, where several cells can have one change.
func (s *Service) preparedName(p commit.Prepared) string {
	return strings.Join([]string{"narugn", string(p.ID), p.Coordinator, cmp.Or(s.node.Map().Self, &grid.Member{}).GetId()}, ":")
}

// ours picks the prepared transactions of the roles that work can run as, since any role can choose such a name.
const ours = `FROM pg_prepared_xacts WHERE database = current_database() AND gid ~ '^narugn:[0-9a-f]{32}:[0-9a-z-]+:[0-9a-z-]+$'
	AND (owner = session_user OR pg_has_role(owner, 'narugn_user', 'USAGE'))`

func (s *storage) Prepared(ctx context.Context) (found []commit.Prepared, err error) {
	// The server lists them for all its databases, so the cell's own is left alone unless it has some.
	if s.slots.allowed() == 0 {
		return nil, nil
	}
	some, err := owner.Ask(ctx, s.db.Server().Owner, func(ctx context.Context, conn *pgx.Conn) (some bool, err error) {
		err = conn.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_prepared_xacts WHERE database = $1 AND gid LIKE 'narugn:%')`, pgx.QueryExecModeCacheStatement, s.db.Database()).Scan(&some)
		return some, err
	})
	if err != nil || !some {
		return nil, err
	}
	err = s.use(ctx, func(conn *pgx.Conn) error {
		rows, _ := conn.Query(ctx, `SELECT split_part(gid, ':', 2), split_part(gid, ':', 3) `+ours) // CollectRows returns the error
		found, err = pgx.CollectRows(rows, pgx.RowToStructByPos[commit.Prepared])
		return err
	})
	s.slots.mu.Lock()
	defer s.slots.mu.Unlock()
	for _, p := range found {
		s.slots.taken[p.ID] = true
	}
	return found, err
}

func (s *storage) FinishPrepared(ctx context.Context, p commit.Prepared, commits bool) error {
	type found struct {
		Name, User string
		Foreign    bool
	}
	var all []found
	err := s.use(ctx, func(conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, `SELECT gid, narugn._user_of(owner), owner <> current_user AND current_setting('is_superuser') = 'off' `+
			ours+` AND split_part(gid, ':', 2) = $1`, p.ID) // CollectRows returns the error
		all, err = pgx.CollectRows(rows, pgx.RowToStructByPos[found])
		return err
	})
	if err != nil {
		return err
	}
	for _, f := range all {
		if f.Foreign {
			err = s.finishAsUser(ctx, f.User, f.Name, commits)
		} else {
			err = s.exec(ctx, map[bool]string{true: "COMMIT", false: "ROLLBACK"}[commits]+" PREPARED '"+f.Name+"'") // the pattern allows no quote
		}
		if err != nil && grid.AsFault(err).GetCode() != pgerrcode.UndefinedObject {
			return err
		}
	}
	s.slots.free(p.ID)
	return nil
}

// finishAsUser ends a transaction that only the role which prepared it may end.
func (s *storage) finishAsUser(ctx context.Context, user, name string, commits bool) error {
	conn, _, err := s.db.Acquire(ctx, caller.Session{Identity: caller.Identity{Role: user}}, database.Purpose{Name: "narugn", Class: pool.Owed})
	if err != nil {
		return err
	}
	defer conn.Release()
	return conn.Finish(ctx, commits, name)
}
