package deploy

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/base/backoff"
	"github.com/narugn/narugn/internal/service/deploy/load"
)

// sweepRetries spaces out sweeps that fail, as they do while a user's transaction reads an old table.
var sweepRetries = backoff.Policy{First: 100 * time.Millisecond, Longest: time.Minute}

// warnAfterSweeps is how many fail, in about a minute, before the log hears of it.
const warnAfterSweeps = 10

// Sweep drops what loads leave behind, until ctx ends.
func (s *Service) Sweep(ctx context.Context) {
	var retry <-chan time.Time
	for failures := 0; ; {
		select {
		case <-s.sweepDue:
			retry, failures = nil, 0
		case <-retry:
		case <-ctx.Done():
			return
		}
		if err := load.Sweep(ctx, s.betweenLoads); err != nil && ctx.Err() == nil {
			if failures++; failures == warnAfterSweeps {
				s.Logger.Warn("cannot drop the old Logic yet", "error", err)
			}
			retry = time.After(sweepRetries.After(failures))
		}
	}
}

func (s *Service) betweenLoads(ctx context.Context, work func(*pgx.Conn) error) error {
	if err := s.catalogs.RLock(ctx); err != nil {
		return err
	}
	defer s.catalogs.RUnlock()
	return s.DB.Use(ctx, work)
}
