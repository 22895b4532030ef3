package transactions

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/postgres"
)

// Record is what a cell keeps of a write. A change's is written with the change. Work that commits
// on each cell by itself has [Record.Statement] for that, and what is no SQL at all has [Service.Done].
type Record struct {
	ID     commit.ID
	Role   string
	Kind   string
	Target string
	SQL    string `cbor:",omitempty"`
	State  State  `cbor:",omitempty"`
}

// recordedBytes bounds the SQL in a record, and its target.
const recordedBytes = 2000

// NewRecord begins the record of a write that is no change.
func NewRecord(role, kind string, target grid.Target) Record {
	return Record{ID: commit.NewID(), Role: role, Kind: kind, Target: shorten(target.String())}
}

var mayHoldPassword = regexp.MustCompile(`(?i)passw|pwd|secret|crypt|://[^/\s]*:[^/\s]*@`)

// With returns the record with one more statement. If that may hold a password, its strings and comments are left out.
func (r Record) With(sql string) Record {
	r.SQL = joinSQL(r.SQL, redact(sql))
	return r
}

func redact(sql string) string {
	// The rest is not recorded, but may be what says that the beginning holds a password.
	if sql = sql[:min(len(sql), 4*recordedBytes)]; !mayHoldPassword.MatchString(sql) {
		return sql
	}
	// Where a string ends then depends on the caller's settings.
	if i := strings.IndexByte(sql, '\\'); i >= 0 {
		sql = sql[:i]
	}
	var kept strings.Builder
	scanner, end := sqltext.NewScanner(sql), 0
	for token, ok := scanner.Next(); ok; token, ok = scanner.Next() {
		kept.WriteString(sql[end:token.Offset])
		switch end = token.Offset + len(token.Text); token.Kind {
		case sqltext.Literal:
			kept.WriteString("'...'")
		case sqltext.Comment:
		default:
			kept.WriteString(token.Text)
		}
	}
	if scanner.Err() != nil {
		kept.WriteString(" ...")
	}
	return kept.String()
}

func shorten(text string) string {
	if len(text) <= recordedBytes {
		return text
	}
	return strings.ToValidUTF8(text[:recordedBytes-len(" ...")], "") + " ..."
}

func joinSQL(before, next string) string {
	if before == "" || next == "" {
		return shorten(before + next)
	}
	return shorten(before + ";\n" + shorten(next))
}

const recordSQL = postgres.Own + "SELECT narugn._record_change($1, $2, $3, $4, $5, $6, $7)"

// ownerRecordSQL does the same for a change whose connection is the owner's. That needs no rights lent, and so is spared the function,
// which PostgreSQL plans afresh after each reset at three times the cost. It runs under the caller's search_path.
const ownerRecordSQL = `INSERT INTO narugn.change VALUES ($1, $2, $3, $4, $5, $6, $7, 'committed')
	RETURNING pg_catalog.pg_snapshot_xmin(pg_catalog.pg_current_snapshot()), ` + durably

func (r Record) statement(sql, coordinator string, at time.Time) postgres.Statement {
	return postgres.Text(sql, string(r.ID), coordinator, at.UTC().Format("2006-01-02T15:04:05.000000+00"), r.Role, r.Kind, r.Target, r.SQL)
}

// Statement returns the [postgres.Work.Record] for work that is meant to write. It does nothing in a transaction that cannot.
func (r Record) Statement() postgres.Statement {
	return r.statement(recordSQL+" WHERE NOT pg_catalog.current_setting('transaction_read_only')::pg_catalog.bool", "", r.ID.Time())
}

// StatementIfWritten is [Record.Statement] for work that is on record only if it has written.
func (r Record) StatementIfWritten() postgres.Statement {
	return r.statement(recordSQL+" WHERE pg_catalog.pg_current_xact_id_if_assigned() IS NOT NULL", "", r.ID.Time())
}

// Note stores a record on this cell, or brings it up to date. It does so even for a caller that has gone.
func (s *Service) Note(r Record, state State) error {
	ctx, cancel := context.WithTimeout(s.db.Server().Held(), s.node.DeadAfter())
	defer cancel()
	s.markUsed()
	return (*storage)(s).use(ctx, func(conn *pgx.Conn) error {
		// It reaches the disk with the next commit that waits for that, or in a moment.
		_, err := conn.Exec(ctx, `INSERT INTO narugn.change AS old SELECT $1::text::uuid, '', $2, $3, $4, $5, $6, $7 WHERE set_config('synchronous_commit', 'off', true) <> ''
			ON CONFLICT (id) DO UPDATE SET state = excluded.state, sql = coalesce(nullif(excluded.sql, ''), old.sql)`,
			r.ID, r.ID.Time(), r.Role, r.Kind, r.Target, r.SQL, state)
		return err
	})
}

// Conclude is [Service.Note] for what has happened already, and so cannot be made to fail.
func (s *Service) Conclude(r Record, state State) {
	if err := s.Note(r, state); err != nil {
		s.logger.Warn("cannot store the record of a change", "change", r.ID, "role", r.Role, "state", state, "error", err)
	}
}

// Done records and logs something that this cell's process has done for a caller.
func (s *Service) Done(r Record, what string) {
	s.Conclude(r.With(what), Committed)
	s.Log(r, Committed)
}

// Recorded is told that a [Record.Statement] has run.
func (s *Service) Recorded() { s.markUsed() }

// Log writes a record to the process's log, less its SQL.
func (s *Service) Log(r Record, state State) {
	s.logger.Info("change", "id", r.ID, "role", r.Role, "kind", r.Kind, "target", r.Target, "state", state)
}

// maxSealing bounds the records of rolled-back changes that wait to be stored. Past it, such a change is only logged.
const maxSealing = 256

// ended takes the end of a change that this cell has coordinated. No cell has a record of one that has rolled back.
func (s *Service) ended(info commit.Info, ending commit.Ending) {
	if info.Role == "" && ending == commit.RolledBack {
		return // the cell's own, as when it catches up
	}
	s.Log(Record{ID: info.ID, Role: info.Role, Kind: info.Kind, Target: info.Target}, State(ending))
	if ending != commit.RolledBack {
		return
	}
	s.sealing.TryGo(func() error {
		s.markUsed()
		if _, err := (*storage)(s).Seal(s.db.Server().Held(), info, ending); err != nil {
			s.logger.Debug("cannot store the record of a change that has rolled back", "change", info.ID, "error", err)
		}
		return nil
	})
}
