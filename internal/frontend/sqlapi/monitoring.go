package sqlapi

import (
	"context"
	"fmt"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/notify"
	"github.com/narugn/narugn/internal/service/stats"
)

// bindMonitoring serves sql/stats.sql and sql/notify.sql.
func (e *Endpoint) bindMonitoring() {
	bind(e, "cell_stats", operation{columns: 14, isCall: true}, e.cellStats)
	bindAsk(e, "notify_all", operation{}, func(_ context.Context, _ *request, n notify.Notification) error { return e.Notify.Admit(n) })
}

func (e *Endpoint) cellStats(ctx context.Context, r *request, _ rpc.None) ([]grid.Report, error) {
	answers, err := e.Stats.Gather(ctx, r.caller.Target)
	return answerRows(e, r, answers, err, statsColumns)
}

// statsColumns returns those of cell_stats() that follow c.
func statsColumns(s stats.Sample) (values [][]byte) {
	for _, r := range []stats.Reading{s.Calls, s.Segments} {
		var latency []byte
		if r.Count > 0 {
			latency = rpc.Interval(r.Latency)
		}
		values = append(values, fmt.Append(nil, r.Count), fmt.Append(nil, r.Rate), latency, fmt.Append(nil, r.Errors))
	}
	for _, count := range []int{s.Pool.Open, s.Pool.Busy, s.Pool.Waiting, s.Pool.Limit} {
		values = append(values, fmt.Append(nil, count))
	}
	return append(values, rpc.Interval(s.Uptime))
}
