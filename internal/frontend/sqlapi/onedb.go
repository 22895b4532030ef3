package sqlapi

import (
	"context"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/sqltext"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/onedb"
)

// gridQueryArgs are the arguments of grid_query and its kin.
type gridQueryArgs struct {
	statementArgs
	Joins       string `json:"joins"`
	GatherLimit string `json:"gather_limit"`
}

// bindOneDatabase serves sql/onedb.sql.
func (e *Endpoint) bindOneDatabase() {
	type answer func(context.Context, *request, onedb.Request) ([]grid.Report, error)
	bindQuery := func(name string, columns int, serve answer) {
		bind(e, name, operation{columns: columns, isCall: true}, func(ctx context.Context, r *request, a gridQueryArgs) ([]grid.Report, error) {
			query := onedb.Request{Exact: true}
			query.SQL, query.Params = a.SQL, a.params()
			target, err := r.caller.TargetOr(a.Target)
			if err != nil {
				return nil, err
			}
			if query.Options, err = onedb.ParseOptions(a.Joins, a.GatherLimit); err != nil {
				return nil, err
			}
			c, err := r.withTimeouts(sqltext.Outline(a.SQL))
			if err != nil {
				return nil, err
			}
			return e.inTransaction(ctx, r, c, target, func(c caller.Caller) ([]grid.Report, error) {
				query.Caller, query.Caller.Target = c, target
				return serve(ctx, r, query)
			})
		})
	}
	bindQuery("grid_query", columnsVary, func(ctx context.Context, r *request, query onedb.Request) ([]grid.Report, error) {
		return e.OneDB.Query(ctx, query, withoutCell{r.response})
	})
	bindQuery("grid_query_json", 1, func(ctx context.Context, r *request, query onedb.Request) ([]grid.Report, error) {
		query.JSON = true
		return e.OneDB.Query(ctx, query, r.response)
	})
	bindQuery("grid_query_columns", 3, func(ctx context.Context, r *request, query onedb.Request) ([]grid.Report, error) {
		shape, err := e.OneDB.Describe(ctx, query)
		if err != nil {
			return nil, err
		}
		return nil, columnLister{r.response}.Shape(shape)
	})
}

// withoutCell is the sink of rows that do not begin with c.
type withoutCell struct{ *response }

func (w withoutCell) Shape(shape *rpc.Shape) error {
	if len(shape.Columns) == 0 {
		return grid.Faultf(grid.CodeUnsupported, "grid_query needs a statement that returns a column").WithHint("Use query or exec.")
	}
	return w.shapeAfter(nil, shape)
}
