package main

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// floor is the least that a ping can cost: a client sends a prepared statement straight to each
// database's local socket and reads the answers, with no calling session and nothing between.
func (f *fleet) floor() contender {
	return contender{name: "the floor: prepared statements from the client", measure: func(ctx context.Context) (time.Duration, error) {
		var frontends []*pgproto3.Frontend
		for _, c := range f.cells {
			conn, err := pgconn.Connect(ctx, f.server.SocketURL(c.database()))
			if err != nil {
				return 0, err
			}
			defer conn.Close(ctx)
			if _, err := conn.Prepare(ctx, "ping", "SELECT 'OK', clock_timestamp()", nil); err != nil {
				return 0, err
			}
			frontends = append(frontends, conn.Frontend())
		}
		return repeatedly(func() error { return pingEach(frontends) })
	}}
}

func pingEach(frontends []*pgproto3.Frontend) error {
	return askEach(frontends, &pgproto3.Bind{PreparedStatement: "ping"}, &pgproto3.Execute{}, &pgproto3.Sync{})
}

// askEach sends every database the same messages, of which the last is a Sync, and then waits for all.
func askEach(frontends []*pgproto3.Frontend, messages ...pgproto3.FrontendMessage) error {
	for _, frontend := range frontends {
		for _, message := range messages {
			frontend.Send(message)
		}
		if err := frontend.Flush(); err != nil {
			return err
		}
	}
	for _, frontend := range frontends {
		for ready := false; !ready; {
			message, err := frontend.Receive()
			if err != nil {
				return err
			}
			if refusal, failed := message.(*pgproto3.ErrorResponse); failed {
				return pgconn.ErrorResponseToPgError(refusal)
			}
			_, ready = message.(*pgproto3.ReadyForQuery)
		}
	}
	return nil
}
