// Package notify is notify_all: it takes what callers have committed to the cell's outbox,
// and repeats it as a NOTIFY on every reachable cell. sql/notify.sql is the other side.
package notify

import (
	"context"
	"log/slog"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/postgres"
	"github.com/narugn/narugn/internal/postgres/database"
	"github.com/narugn/narugn/internal/rpc"
)

const (
	deliverOp rpc.Method[[]Notification, rpc.None] = "notify"

	// batchSize bounds what is in memory, to 2 MB of the largest payloads. The rest waits in the table.
	batchSize = 256
)

// Config describes a Service.
type Config struct {
	Node   *grid.Node
	DB     *database.DB
	Logger *slog.Logger
	// Reserved are Narugn's own channels.
	Reserved []string
}

// Service sends one cell's notifications, and delivers those of all.
type Service struct {
	config Config
	posted chan struct{}
}

// Notification is one NOTIFY.
type Notification struct {
	Channel string `json:"channel"`
	Payload string `json:"payload"`
}

// New makes the service. Use it before the cell starts, and then call [Service.Run].
func New(config Config) *Service {
	s := &Service{config: config, posted: make(chan struct{}, 1)}
	deliverOp.Serve(config.Node, s.deliver)
	config.DB.Listen("outbox", s.wake)
	started := false
	config.DB.OnConnect(func(ctx context.Context, conn *pgx.Conn) error {
		if started {
			s.wake()
			return nil
		}
		// What an earlier process left may have been restored from a dump, and sent since.
		_, err := conn.Exec(ctx, `DELETE FROM narugn.outbox`)
		started = err == nil
		return err
	})
	return s
}

// Admit says why a notification would go nowhere, while its caller can still be told.
func (s *Service) Admit(n Notification) error {
	if s.reserved(n) {
		return grid.Faultf(grid.CodeBadParameter, "channel %q is Narugn's own", n.Channel).WithHint("Choose another name.")
	}
	if s.config.Node.Map().Self == nil {
		return rpc.ErrNotConfigured
	}
	return nil
}

func (s *Service) reserved(n Notification) bool {
	return slices.Contains(s.config.Reserved, n.Channel)
}

func (s *Service) wake() {
	backoff.Wake(s.posted)
}

// Run sends the outbox until ctx ends. One batch is under way at a time, which keeps the order.
func (s *Service) Run(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.posted:
		}
		if err := s.sendBatch(ctx); err != nil && ctx.Err() == nil {
			s.config.Logger.Warn("cannot send notifications", "error", err)
		}
	}
}

func (s *Service) sendBatch(ctx context.Context) error {
	var batch []Notification
	err := s.config.DB.Use(ctx, func(conn *pgx.Conn) (err error) {
		rows, _ := conn.Query(ctx, `WITH taken AS (
				DELETE FROM narugn.outbox WHERE id = ANY (ARRAY(SELECT id FROM narugn.outbox ORDER BY id LIMIT $1)) RETURNING *)
			SELECT channel, payload FROM taken ORDER BY id`, batchSize) // the error comes with the rows
		batch, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Notification])
		return err
	})
	if err != nil || len(batch) == 0 {
		return err
	}
	if len(batch) == batchSize {
		s.wake()
	}
	// Long enough to go around a cell that has just frozen.
	limited, cancel := context.WithTimeout(ctx, 3*s.config.Node.DeadAfter())
	defer cancel()
	m := s.config.Node.Map()
	for _, answer := range deliverOp.Ask(limited, s.config.Node, m.Places(), batch) {
		// A cell that was known to be down is no news.
		if state, _ := m.State(m.At(answer.At)); answer.Outcome != grid.OK && state != grid.StateDown {
			s.config.Logger.Warn("a cell missed notifications", "cell", answer.At, "count", len(batch), "outcome", answer.Outcome, "error", answer.Fault)
		}
	}
	return nil
}

func (s *Service) deliver(ctx context.Context, _ *grid.Task, batch []Notification) (rpc.None, error) {
	if err := s.config.DB.Available(); err != nil {
		return rpc.None{}, err
	}
	// A member of narugn_user can post to the outbox without asking the process first.
	batch = slices.DeleteFunc(batch, s.reserved)
	return rpc.None{}, s.config.DB.Use(ctx, func(conn *pgx.Conn) error {
		for len(batch) > 0 {
			channels, payloads := distinctPrefix(batch)
			if _, err := conn.Exec(ctx, `SELECT count(pg_notify(channel, payload)) FROM unnest($1::text[], $2::text[]) AS n(channel, payload)`, channels, payloads); err != nil {
				return postgres.Fault(err)
			}
			batch = batch[len(channels):]
		}
		return nil
	})
}

// distinctPrefix returns what one transaction can deliver: PostgreSQL would fold a repeat into its first.
func distinctPrefix(batch []Notification) (channels, payloads []string) {
	for i, n := range batch {
		if slices.Contains(batch[:i], n) {
			break
		}
		channels, payloads = append(channels, n.Channel), append(payloads, n.Payload)
	}
	return channels, payloads
}
