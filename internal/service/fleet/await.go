package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/backoff"
)

// AdoptedChannel is where a process that serves a whole server hears of new cells. The payload is the numbers of their databases.
const AdoptedChannel = "narugn_adopted"

const (
	// servingPatience is how long a running process has to take up one more of the new cells.
	servingPatience = 30 * time.Second
	// stuckPatience is how long cells may go on failing to catch up, as one can that meets a lock.
	stuckPatience = 3 * time.Second
	// reminders is how often the process is told again, in case it could not take up a cell at first.
	reminders = 2 * time.Second
)

var stateLooks = backoff.Policy{First: 10 * time.Millisecond, Longest: 100 * time.Millisecond}

// followers returns the databases that the processes listen in which serve the whole server as this role.
func (v *survey) followers() (homes []string) {
	for _, process := range v.processes {
		if process.Follows && process.Role == v.config.User {
			homes = append(homes, process.Home)
		}
	}
	return homes
}

// wakeFollowers has those processes look into some databases.
func (v *survey) wakeFollowers(ctx context.Context, cells []*database) error {
	notify := func(conn *pgx.Conn) error {
		for some := range slices.Chunk(cells, 700) { // a payload has under 8,000 bytes
			var payload strings.Builder
			for _, db := range some {
				fmt.Fprint(&payload, db.id, " ")
			}
			if _, err := conn.Exec(ctx, `SELECT pg_notify($1, $2)`, AdoptedChannel, payload.String()); err != nil {
				return err
			}
		}
		return nil
	}
	for _, home := range v.followers() {
		if home == v.config.Database {
			if err := notify(v.conn); err != nil {
				return err
			}
		} else if err := v.use(ctx, home, notify); err != nil {
			return err
		}
	}
	return nil
}

// lag is why a cell is not up.
type lag struct {
	Database string
	State    grid.State
	Problem  string
	Stuck    bool
}

// awaitServing returns once some cells of one server are up and the grid knows of them, or says why one is not.
// It first has the unmigrated among them wait for the grid's schema.
func (v *survey) awaitServing(ctx context.Context, cells []*database, unmigrated []grid.Coord) error {
	last := cells[len(cells)-1]
	var late error
	err := v.use(ctx, last.name, func(conn *pgx.Conn) error {
		left, moved, reminded := len(cells)+1, time.Now(), time.Now()
		for range stateLooks.Tries(ctx) {
			if len(unmigrated) > 0 {
				if _, err := giveSchema(ctx, conn, unmigrated); err == nil {
					unmigrated = nil
				}
			}
			lags, err := lagging(ctx, conn, cells)
			if err == nil && len(lags) == 0 {
				_, err := conn.Exec(ctx, `SELECT FROM narugn.execute_on($1, 'new_server')`, grid.At(last.self).String())
				return err
			}
			working := slices.ContainsFunc(lags, func(l lag) bool { return l.State == grid.StateBehind && !l.Stuck })
			if err == nil && (len(lags) < left || working) {
				left, moved = len(lags), time.Now()
				v.progress("joined", len(cells)-left, len(cells))
			}
			switch waited := time.Since(moved); {
			case err == nil && waited > stuckPatience && !slices.ContainsFunc(lags, func(l lag) bool { return !l.Stuck }),
				err == nil && waited > servingPatience:
				late = errLagging(lags)
				return nil
			case waited > servingPatience+time.Duration(len(cells))*time.Second/10 || conn.IsClosed():
				return grid.Faultf(grid.CodeNotReady, "it is a cell now, but the running process has not taken it up").
					WithDetail("%v", err).WithHint("The process's log says why.")
			case time.Since(reminded) > reminders && !working:
				reminded = time.Now()
				_ = v.wakeFollowers(ctx, cells) // The wait says what is wrong.
			}
		}
		return ctx.Err()
	})
	return cmp.Or(err, late)
}

// giveSchema returns those of some cells that now wait for the grid's schema.
func giveSchema(ctx context.Context, conn *pgx.Conn, cells []grid.Coord) (waiting []grid.Coord, err error) {
	places, _ := json.Marshal(cells) // numbers always encode
	err = conn.QueryRow(ctx, `SELECT narugn._ask('migrate_newcomers', $1::text::json)`, string(places)).Scan(&waiting)
	return waiting, err
}

func lagging(ctx context.Context, conn *pgx.Conn, cells []*database) ([]lag, error) {
	names, places := make([]string, len(cells)), make([]string, len(cells))
	for i, db := range cells {
		names[i], places[i] = db.name, grid.At(db.self).String()
	}
	rows, _ := conn.Query(ctx, `SELECT dbname, coalesce(state, 'down'), coalesce(problem, 'its process has not opened it'), stuck IS TRUE
		FROM unnest($1::text[], $2::text[]) AS wanted(dbname, c)
		LEFT JOIN (SELECT cell.* FROM narugn._ask('cells', NULL) AS answer, json_to_record(answer) AS cell(c text, dbname text, state text, problem text, stuck boolean)) AS cell
		USING (dbname, c) WHERE state IS DISTINCT FROM 'up' ORDER BY 1`, names, places) // the error comes with the rows
	return pgx.CollectRows(rows, pgx.RowToStructByPos[lag])
}

func errLagging(lags []lag) error {
	const shown = 10
	var lines []string
	for _, l := range lags[1:min(len(lags), shown)] {
		lines = append(lines, fmt.Sprintf("Nor has %q: %s", l.Database, l.Problem))
	}
	if len(lags) > shown {
		lines = append(lines, fmt.Sprintf("Nor have %d more.", len(lags)-shown))
	}
	return grid.Faultf(grid.CodeNotReady, "database %q is a cell now, but has not joined the grid: %s", lags[0].Database, lags[0].Problem).
		WithDetail("%s", strings.Join(lines, "\n")).
		WithHint("It joins by itself once that is mended. Until then only calls that name a new cell reach it, and a restored one counts as missing. " +
			"With --migrate, an empty one gets the grid's schema first. \"narugn uninstall\" takes it out again.")
}
