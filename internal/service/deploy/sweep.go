package deploy

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/service/deploy/load"
)

// slowestSweep bounds the pause after a sweep that failed, as it does while a user's transaction reads an old table.
const slowestSweep = time.Minute

// Sweep drops what loads leave behind, until ctx ends.
func (s *Service) Sweep(ctx context.Context) {
	var due <-chan time.Time
	for pause := followRetries.First; ; {
		select {
		case <-s.sweepDue:
			pause = followRetries.First
		case <-due:
		case <-ctx.Done():
			return
		}
		err := load.Sweep(ctx, s.betweenLoads)
		if err == nil {
			due, pause = nil, followRetries.First
			continue
		}
		if pause < slowestSweep && 2*pause >= slowestSweep && ctx.Err() == nil {
			s.Logger.Warn("cannot drop the old Logic yet", "error", err)
		}
		due, pause = time.After(pause), min(2*pause, slowestSweep)
	}
}

func (s *Service) betweenLoads(ctx context.Context, work func(*pgx.Conn) error) error {
	if err := s.catalogs.RLock(ctx); err != nil {
		return err
	}
	defer s.catalogs.RUnlock()
	return s.DB.Use(ctx, work)
}
