package sqlapi

import (
	"context"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/migrate"
)

type rolloutArgs struct {
	ID commit.ID `json:"id"`
}

type driftArgs struct {
	Target *string `json:"target"`
	Like   *string `json:"like"`
}

// bindMigrations serves "narugn migrate" and "narugn drift". They have no SQL file: the commands use narugn._ask, and get one row of JSON.
func (e *Endpoint) bindMigrations() {
	reads, writes, call := operation{adminOnly: true}, operation{adminOnly: true, writes: true}, operation{columns: 1, adminOnly: true, isCall: true}
	bindAsk(e, "migrate_start", writes, func(ctx context.Context, r *request, a migrate.Request) error {
		c, err := r.withTimeouts(r.name)
		if err != nil {
			return err
		}
		return r.jsonResult(e.Migrate.Start(ctx, c, a))
	})
	bindAsk(e, "migrate_follow", reads, func(ctx context.Context, r *request, a rolloutArgs) error {
		return r.jsonResult(e.Migrate.Follow(ctx, a.ID))
	})
	bindAsk(e, "migrate_stop", writes, func(ctx context.Context, r *request, a rolloutArgs) error {
		return r.jsonResult(e.Migrate.Stop(ctx, a.ID))
	})
	bindAsk(e, "migrate_status", reads, func(ctx context.Context, r *request, a migrate.Request) error {
		return r.jsonResult(e.Migrate.Status(ctx, r.caller, a))
	})
	bindAsk(e, "migrate_newcomers", operation{adminOnly: true}, func(ctx context.Context, r *request, cells []grid.Coord) error {
		return r.jsonResult(e.Migrate.GiveSchema(ctx, cells))
	})
	bind(e, "migrate_plan", call, func(ctx context.Context, r *request, a migrate.Request) ([]grid.Report, error) {
		c, err := r.withTimeouts(r.name)
		if err != nil {
			return nil, err
		}
		lines, reports, err := e.Migrate.Plan(ctx, c, a)
		return reports, e.concludeWith(r, lines, reports, err)
	})
	bind(e, "drift", call, e.compareSchemas)
}

func (e *Endpoint) compareSchemas(ctx context.Context, r *request, a driftArgs) ([]grid.Report, error) {
	target, err := r.caller.TargetOr(a.Target)
	var model *grid.Target
	if a.Like != nil && err == nil {
		model = &grid.Target{}
		*model, err = grid.ParseTarget(*a.Like)
	}
	if err != nil {
		return nil, err
	}
	groups, reports, err := e.Drift.Compare(ctx, target, model, e.Migrate.Ledgers(ctx))
	return reports, e.concludeWith(r, groups, reports, err)
}

// concludeWith ends a call with one row of JSON, under the rules for missing cells.
func (e *Endpoint) concludeWith(r *request, value any, reports []grid.Report, err error) error {
	if err == nil {
		err = rpc.Conclude(e.Node.Map(), reports, r.caller.Partial, r)
	}
	return r.jsonResult(value, err)
}

func (r *request) jsonResult(value any, err error) error {
	if err != nil {
		return err
	}
	return r.jsonRow(value)
}
