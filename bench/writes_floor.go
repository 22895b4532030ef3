package main

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"
)

// writeFloor is the least that a change can cost: each client sends the step, the vote, the decision and the commit
// straight to the databases' local sockets, with no calling session and nothing between.
func (f *fleet) writeFloor(clients int) contender {
	return contender{name: "the floor: a change's statements from the client", measure: func(ctx context.Context) (time.Duration, error) {
		frontends := make([][]*pgproto3.Frontend, clients)
		for client := range frontends {
			for _, c := range append([]fleetCell{f.cells[0]}, f.cells...) { // the first is for the decision
				conn, err := pgconn.Connect(ctx, f.server.SocketURL(c.database()))
				if err != nil {
					return 0, err
				}
				defer conn.Close(ctx)
				frontends[client] = append(frontends[client], conn.Frontend())
			}
		}
		var group errgroup.Group
		var changes atomic.Int64
		measured := time.Duration(f.lab.seconds) * time.Second
		warm := time.Now().Add(2 * time.Second)
		for client, own := range frontends {
			group.Go(func() (err error) {
				const record = "INSERT INTO floor_record VALUES (gen_random_uuid())"
				decider, cells := own[:1], own[1:]
				for err == nil && time.Since(warm) < measured {
					err = cmp.Or(runOnEach(cells, "BEGIN", fmt.Sprint("UPDATE tally SET n = n + 1 WHERE id = ", client)),
						runOnEach(cells, "SET CONSTRAINTS ALL IMMEDIATE", record), runOnEach(decider, record), runOnEach(cells, "COMMIT", "DISCARD ALL"))
					if since := time.Since(warm); since > 0 && since < measured {
						changes.Add(1)
					}
				}
				return err
			})
		}
		err := group.Wait()
		return measured / time.Duration(max(changes.Load(), 1)), err
	}}
}

// runOnEach runs statements on every database, in one round trip.
func runOnEach(frontends []*pgproto3.Frontend, statements ...string) error {
	var messages []pgproto3.FrontendMessage
	for _, sql := range statements {
		messages = append(messages, &pgproto3.Parse{Query: sql}, &pgproto3.Bind{}, &pgproto3.Execute{})
	}
	return askEach(frontends, append(messages, &pgproto3.Sync{})...)
}
