package sqlapi

import (
	"bytes"
	"context"
	"io"
	"log/slog"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgproto3"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/grid/wire"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/frontend/listener"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/service/transactions"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// recorder is a socket that keeps what is written to it.
type recorder struct {
	net.Conn
	sent    io.Reader
	written bytes.Buffer
}

func (r *recorder) Read(data []byte) (int, error)  { return r.sent.Read(data) }
func (r *recorder) Write(data []byte) (int, error) { return r.written.Write(data) }
func (*recorder) SetReadDeadline(time.Time) error  { return nil }

// loneEndpoint belongs to a cell with no neighbour, whose work does nothing.
func loneEndpoint(t testing.TB) *Endpoint {
	node := grid.NewNode(grid.Options{})
	t.Cleanup(node.Close)
	require.NoError(t, node.Join(&wire.Record{Id: "only", X: 1, Y: 1, Server: &wire.Server{Name: "main"}}, nil))
	empty := testgrid.NewDatabase(t)
	server := empty.Own(t)
	require.NoError(t, server.Start(t.Context()))
	db := empty.Claim(t, server)
	changes := transactions.New(node, db, commit.NewShared(), slog.New(slog.DiscardHandler))
	t.Cleanup(changes.Close)
	d := New(Services{Ready: func() bool { return true }, Node: node, DB: db, Changes: changes, Calls: calls.New(calls.Config{Node: node, Changes: changes})})
	for name := range d.operations {
		if !slices.Contains([]string{"query", "query_json", "query_columns", "exec", "execute", "last_call"}, name) {
			delete(d.operations, name)
		}
	}
	for _, kind := range []string{"ping", "version", "function", "query", "exec", "change.step", "change.commit_alone"} {
		node.Handle(kind, func(context.Context, *grid.Task) error { return nil })
	}
	return d
}

// converse runs a session that sends the given bytes and hangs up, and returns how many answers it got and their errors' codes.
func converse(t *testing.T, d *Endpoint, sent []byte) (answers int, codes []string) {
	socket := &recorder{sent: bytes.NewReader(sent)}
	_ = d.serve(t.Context(), &listener.Conn{Net: socket}, ticket{Identity: caller.Identity{Rights: caller.Admin, Role: "postgres"}}) // the end of the input is an error too
	frontend, complete := pgproto3.NewFrontend(&socket.written, io.Discard), false
	for {
		message, err := frontend.Receive()
		if err != nil {
			require.ErrorIs(t, err, io.ErrUnexpectedEOF)
			require.True(t, complete, "the last answer has no end")
			return answers - 1, codes // less the greeting
		}
		if _, complete = message.(*pgproto3.ReadyForQuery); complete {
			answers++
		} else if failure, ok := message.(*pgproto3.ErrorResponse); ok {
			codes = append(codes, failure.Code)
		}
	}
}

func queries(texts ...string) (sent []byte) {
	for _, text := range texts {
		sent, _ = (&pgproto3.Query{String: text}).Encode(sent) // fails only past a gigabyte
	}
	return sent
}

var settings = func() string {
	given := map[string]string{"narugn.partial": "on", "narugn.progress": "on", "narugn.forward": "app.id", "lock_timeout": "1s", "statement_timeout": "1min"}
	var values []string
	for _, name := range caller.Names {
		values = append(values, strconv.Quote(given[name]))
	}
	return `, "2024-03-04T12:00:00+00:00", false, [` + strings.Join(values, ",") + `], {"app.id": "7"}]`
}()

var requests = []string{
	`["execute", {"function": "ping", "payload": "{a,NULL}", "target": "1,1..2,2 server=main"}` + settings,
	`["execute", {"function": "mine", "absolute": true}` + settings,
	`["query", {"sql": "SELECT $1 -- x", "params": ["a", null]}` + settings,
	`["query_json", {"sql": "TABLE t"}` + settings,
	`["query_columns", {"sql": "SELECT $a$;$a$"}` + settings,
	`["exec", {"sql": "DELETE FROM t; VACUUM", "atomic": false, "parallel": 2}` + settings,
	`["exec", {"sql": "DELETE FROM t"}` + settings,
	`["last_call", null` + settings,
}

func TestEveryRequestIsServed(t *testing.T) {
	d := loneEndpoint(t)
	for _, request := range requests[:6] {
		answers, codes := converse(t, d, queries(request, requests[7]))
		require.Equal(t, 2, answers, request)
		require.Empty(t, codes, request)
	}
}

func FuzzRequest(f *testing.F) {
	for _, request := range append(requests, ``, `[]`, `[null]`, `SELECT 1`) {
		f.Add(request)
	}
	d := loneEndpoint(f)
	f.Fuzz(func(t *testing.T, request string) {
		answers, codes := converse(t, d, queries(request, "commit"))
		require.NotContains(t, codes, grid.CodeInternal)
		if !bytes.ContainsRune([]byte(request), 0) {
			require.Equal(t, 2, answers)
		}
	})
}

func FuzzSession(f *testing.F) {
	f.Add(queries(requests...))
	f.Add(append(queries(requests[6]), 'X', 0, 0, 0, 4))
	f.Add([]byte{'P', 0, 0, 0, 8, 0, 0, 0, 0, 'Q', 0xff, 0xff, 0xff, 0xff})
	d := loneEndpoint(f)
	f.Fuzz(func(t *testing.T, sent []byte) {
		_, codes := converse(t, d, sent)
		require.NotContains(t, codes, grid.CodeInternal)
	})
}
