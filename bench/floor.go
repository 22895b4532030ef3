package main

import (
	"context"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// floor is the least that a statement can cost: a client sends it straight to each database's local socket and reads the answers,
// with no calling session and nothing between. Afresh, it is parsed each time and the session is reset after it, as Narugn promises.
func (f *fleet) floor(sql string, afresh bool) contender {
	name, messages := "the floor, with plans kept", []pgproto3.FrontendMessage{&pgproto3.Bind{PreparedStatement: "kept", Parameters: [][]byte{[]byte("4711")}}, &pgproto3.Execute{}}
	if afresh {
		name, messages = "the floor, parsed afresh", slices.Concat(unprepared("BEGIN"), unprepared(sql, []byte("4711")), unprepared("COMMIT"), unprepared("DISCARD ALL"))
	}
	messages = append(messages, &pgproto3.Sync{})
	return contender{name: name, measure: func(ctx context.Context) (time.Duration, error) {
		var frontends []*pgproto3.Frontend
		for _, c := range f.cells {
			conn, err := pgconn.Connect(ctx, f.server.SocketURL(c.database()))
			if err != nil {
				return 0, err
			}
			defer conn.Close(ctx)
			if _, err := conn.Prepare(ctx, "kept", sql, nil); err != nil {
				return 0, err
			}
			frontends = append(frontends, conn.Frontend())
		}
		return repeatedly(func() error { return askEach(frontends, messages...) })
	}}
}

func unprepared(sql string, params ...[]byte) []pgproto3.FrontendMessage {
	return []pgproto3.FrontendMessage{&pgproto3.Parse{Query: sql}, &pgproto3.Bind{Parameters: params}, &pgproto3.Execute{}}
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
