package sqlapi

import (
	"cmp"
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/jackc/pgerrcode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
	"github.com/narugn/narugn/internal/service/transactions"
)

// operation is one kind of request.
type operation struct {
	// columns is the number of columns that the SQL function reads, or columnsVary. It is zero if the answer is always an error.
	columns   int
	adminOnly bool
	// writes refuses it in a read-only transaction.
	writes bool
	// inside allows it in a cell function or a task, which must not start calls of their own.
	inside bool
	// early allows it while the cell is starting.
	early bool
	// stops says that it may stop the cell, which must wait for the answer.
	stops bool
	// isCall makes its outcomes the session's last_call().
	isCall bool
	// recordAs, if set, is the kind of change that it is on record as.
	recordAs string

	serve func(context.Context, *request) ([]grid.Report, error)
}

// columnsVary is for a function that returns SETOF record.
const columnsVary = -1

// request is what a SQL function asks, and where the answer goes.
type request struct {
	*response
	caller caller.Caller

	name     string
	args     json.RawMessage
	readOnly bool
	position transactions.Position
	session  *session
}

// bind serves an operation whose arguments are an A.
func bind[A any](e *Endpoint, name string, op operation, serve func(context.Context, *request, A) ([]grid.Report, error)) {
	op.serve = func(ctx context.Context, r *request) ([]grid.Report, error) {
		var args A
		if len(r.args) > 0 {
			if err := json.Unmarshal(r.args, &args); err != nil {
				return nil, grid.Faultf(grid.CodeBadParameter, "bad arguments for %s: %v", name, err).WithHint("An array of parameters has one dimension.")
			}
		}
		r.args = nil
		reports, err := serve(ctx, r, args)
		if err == nil && op.recordAs != "" {
			e.Changes.Done(transactions.NewRecord(r.caller.Role, op.recordAs, grid.Target{}), describe(name, args))
		}
		return reports, err
	}
	e.operations[name] = op
}

// bindAsk serves an operation of narugn._ask that has no outcomes to tell. Its rows, if any, are JSON.
func bindAsk[A any](e *Endpoint, name string, op operation, serve func(context.Context, *request, A) error) {
	op.columns = 1
	bind(e, name, op, func(ctx context.Context, r *request, args A) ([]grid.Report, error) { return nil, serve(ctx, r, args) })
}

// answerRows ends a call with a row for each cell that answered: c, and then the columns of its value.
func answerRows[V any](e *Endpoint, r *request, answers []rpc.Answer[V], err error, columns func(V) [][]byte) ([]grid.Report, error) {
	reports := make([]grid.Report, len(answers))
	for i, answer := range answers {
		if reports[i] = answer.Report; answer.Outcome == grid.OK && err == nil {
			err = r.row([]byte(answer.At.String()), columns(answer.Value)...)
		}
	}
	if err != nil {
		return reports, err
	}
	return reports, rpc.Conclude(e.Node.Map(), reports, r.caller.Partial, r)
}

func errMalformed() error {
	return grid.Faultf(grid.CodeProtocol, "the request is malformed").WithHint("Restart the cell's process with the current release.")
}

func (r *request) parse(text []byte) error {
	var values, forwarded json.RawMessage
	fields := [...]any{&r.name, &r.args, &r.caller.Began, &r.readOnly, &values, &forwarded, &r.position}
	if err := json.Unmarshal(text, &fields); err != nil {
		return errMalformed()
	}
	return r.session.readSettings(values, forwarded)
}

// admit checks that the session may make the request, and makes its caller.
func (r *request) admit(op operation) error {
	c, err := r.session.settings.caller, r.session.settings.refusal
	c.Began, c.PID, c.Confirm = r.caller.Began, r.session.pid, r.confirm
	r.caller = c
	switch {
	case err != nil:
		return err
	case op.adminOnly && c.Rights != caller.Admin:
		return c.RequireAdmin(r.name)
	case r.session.inside && !op.inside:
		return grid.Faultf(grid.CodeUnsupported, "a call cannot be made from inside another call or a task").
			WithHint("It would wait for connections that its own caller holds. Make the calls one after the other.")
	case op.writes && r.readOnly:
		return grid.Faultf(pgerrcode.ReadOnlySQLTransaction, "cannot run %s in a read-only transaction", r.name)
	}
	return nil
}

// confirm asks the backend whether it still wants a change, which a cancelled one does not answer.
func (r *request) confirm(id commit.ID) error {
	if reply, err := r.ask("COMMIT", []byte(strconv.Quote(string(id)))); err != nil || reply != "commit" {
		r.hangUp()
		return grid.Faultf(grid.CodeCancelled, "the caller went away before the commit")
	}
	return nil
}

// askWithin is how long the cells hold their locks for a caller whose backend has stalled.
const askWithin = 10 * time.Second

// ask ends the answer so far with a question, and reads the backend's reply.
func (r *request) ask(question string, about []byte) (string, error) {
	conn := r.session.conn
	if err := cmp.Or(r.pause(question, about), conn.Net.SetReadDeadline(time.Now().Add(askWithin))); err != nil {
		return "", err
	}
	reply, err := r.session.receive()
	if err != nil {
		return "", err
	}
	r.resume()
	return reply.Short, conn.Net.SetReadDeadline(time.Time{})
}
