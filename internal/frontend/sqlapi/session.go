package sqlapi

import (
	"bufio"
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/frontend/listener"
	"github.com/narugn/narugn/internal/service/transactions"
)

// session is one connection of a backend, which hangs up after an error and has a connection for each role.
type session struct {
	ticket
	conn     *listener.Conn
	in       *bufio.Reader
	backend  *backend
	settings sessionSettings
	timeouts chosenTimeouts

	hangUp   context.CancelFunc
	ended    chan struct{}
	replaced <-chan struct{} // closed when the backend's earlier connection has ended
}

// backend is what outlasts a connection.
type backend struct {
	mu       sync.Mutex
	sessions map[caller.Identity]*session
	lastCall *lastCall
}

// lastCall is a call's outcomes, once it has ended.
type lastCall struct {
	ended    chan struct{}
	reports  []grid.Report
	position transactions.Position
	by       caller.Identity // behind a pooler, one backend serves many
}

func (e *Endpoint) serve(ctx context.Context, conn *listener.Conn, t ticket) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	defer context.AfterFunc(e.closed, func() {
		hangUp()
		conn.Net.Close()
	})()
	s := &session{ticket: t, conn: conn, in: bufio.NewReader(conn.Net), hangUp: hangUp, ended: make(chan struct{}), backend: &backend{sessions: map[caller.Identity]*session{}}}
	defer close(s.ended)
	if s.inside {
		s.pid = 0
	} else {
		if s.fresh {
			e.backends.Remove(s.pid)
		}
		if earlier, found, _ := e.backends.PeekOrAdd(s.pid, s.backend); found {
			s.backend = earlier
		}
		defer e.backends.Get(s.pid) // which marks it as lately used
	}
	defer s.backend.attach(s)()

	response := newResponse(conn.Net, hangUp)
	defer response.stop()
	err := response.greet()
	for err == nil && ctx.Err() == nil {
		var text spill.Text
		if text, err = s.receive(); err == nil {
			err = e.respond(ctx, s, text, response)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

// attach takes the place of the backend's earlier connection, whose call it must have left.
func (b *backend) attach(s *session) (detach func()) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if earlier := b.sessions[s.Identity]; earlier != nil {
		earlier.hangUp()
		_ = earlier.conn.Net.SetReadDeadline(time.Now().Add(time.Second)) // it fails only if that connection has ended
		s.replaced = earlier.ended
	}
	b.sessions[s.Identity] = s
	return func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.sessions[s.Identity] == s {
			delete(b.sessions, s.Identity)
		}
	}
}

// respond answers one request. Its error ends the session.
func (e *Endpoint) respond(ctx context.Context, s *session, text spill.Text, response *response) error {
	defer text.Long.Close()
	r, err := s.openRequest(text)
	if err != nil {
		return response.end(err)
	}
	if err := e.recheck(ctx, &s.ticket); err != nil {
		return response.end(err)
	}
	r.response = response
	op, known := e.operations[r.name]
	switch {
	case !known:
		return response.end(grid.Faultf(grid.CodeUnsupported, "this cell's process does not know the request %q", r.name).WithHint("Restart it with the current release."))
	case !op.early && !e.Ready():
		return response.end(grid.Faultf(grid.CodeUnreachable, "the Narugn process of this database is starting").WithHint("Try again in a moment."))
	case op.stops:
		e.configuring.RLock()
		defer e.configuring.RUnlock()
	}
	return response.end(r.answer(ctx, op, text.Long))
}

func (r *request) answer(ctx context.Context, op operation, long *spill.Buffer) (err error) {
	s := r.session
	call := &lastCall{position: r.position, by: s.Identity}
	if op.isCall {
		call.ended = make(chan struct{})
		defer close(call.ended)
		s.backend.mu.Lock()
		s.backend.lastCall = call
		s.backend.mu.Unlock()
	}
	if long != nil {
		if op.columns != 0 {
			r.begin(op.columns, r.intervalStyle) // so that the caller can cancel while it waits
		}
		done, err := r.load(ctx, long)
		defer done()
		defer func() { s.settings = sessionSettings{} }() // they may be what is long
		if err != nil {
			return err
		}
		s.backend.mu.Lock()
		call.position = r.position
		s.backend.mu.Unlock()
	}
	if op.columns != 0 {
		r.begin(op.columns, s.settings.intervalStyle)
	}
	if err := r.admit(op); err != nil {
		return err
	}
	call.reports, err = op.serve(ctx, r)
	return err
}

// lastCall returns the backend's last call. If that was cut off, it waits for the cells to stop.
func (s *session) lastCall(ctx context.Context) (*lastCall, error) {
	if s.replaced != nil {
		select {
		case <-s.replaced:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	s.backend.mu.Lock()
	call := s.backend.lastCall
	s.backend.mu.Unlock()
	if call == nil || !s.Controls(call.by) {
		return &lastCall{}, nil
	}
	select {
	case <-call.ended:
		return call, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
