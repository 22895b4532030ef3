// Package rpc is the one way to add an operation to the grid: declare it as a typed constant, serve it on every
// cell's node, and call it on some cells.
//
// A [Method] answers with values. A [Stream] answers with rows, which each cell writes as the messages that
// the caller will get, so nothing on the way decodes them. Requests and values are plain Go structs, sent as CBOR.
// The cells of a process may be given the same request, so none may change what it points to.
package rpc

import (
	"context"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/narugn/narugn/grid"
)

// None is the request or the answer of an operation that has none.
type None = struct{}

// Method is an operation by its name, which is unique in the grid's protocol.
type Method[Request, Value any] string

// Answer is one cell's outcome, and the last value that it sent.
type Answer[Value any] struct {
	grid.Report
	Value Value
}

// Serve sets what a cell does for the method. The error is the cell's outcome: see [grid.Handler].
func (m Method[Request, Value]) Serve(node *grid.Node, serve func(context.Context, *grid.Task, Request) (Value, error)) {
	m.ServeMany(node, func(ctx context.Context, task *grid.Task, request Request, send func(Value) error) error {
		value, err := serve(ctx, task, request)
		if err != nil {
			return err
		}
		return send(value)
	})
}

// ServeMany is [Method.Serve] for a cell that sends any number of values, as it goes.
func (m Method[Request, Value]) ServeMany(node *grid.Node, serve func(ctx context.Context, task *grid.Task, request Request, send func(Value) error) error) {
	handle(node, string(m), func(ctx context.Context, task *grid.Task, request Request) error {
		return serve(ctx, task, request, func(value Value) error {
			data, err := encode(value)
			if err != nil {
				return err
			}
			return (&outbox{ctx: ctx, outlet: task}).send(grid.Chunk{Data: data, Rows: 1})
		})
	})
}

// Ask runs the method on some cells, and returns their answers in the same order. Each answer has its own outcome.
// If ctx ends first, the work is cancelled and the cells that had not answered are [grid.Unknown].
func (m Method[Request, Value]) Ask(ctx context.Context, node *grid.Node, cells []grid.Coord, request Request) []Answer[Value] {
	answers := make([]Answer[Value], len(cells))
	reports := m.run(ctx, node, grid.Spec{Cells: cells}, request, func(index int, value Value) error {
		answers[index].Value = value
		return nil
	})
	for i, report := range reports {
		answers[i].Report = report
	}
	return answers
}

// Follow is [Method.Ask] that hands over each value as soon as it is sent, with its cell's index.
// An error from take stops the work.
func (m Method[Request, Value]) Follow(ctx context.Context, node *grid.Node, cells []grid.Coord, request Request, take func(int, Value) error) []grid.Report {
	return m.run(ctx, node, grid.Spec{Cells: cells, Eager: true}, request, take)
}

func (m Method[Request, Value]) run(ctx context.Context, node *grid.Node, spec grid.Spec, request Request, take func(int, Value) error) []grid.Report {
	var err error
	if spec.Body, err = encode(request); err != nil {
		reports := grid.Unasked(spec.Cells, grid.Failed)
		for i := range reports {
			reports[i].Fault = grid.AsFault(err)
		}
		return reports
	}
	spec.Kind = string(m)
	reports, _ := node.Start(spec).Gather(ctx, never, values(func(e grid.Event, value Value) error { return take(e.Index, value) })) // the reports tell
	return reports
}

func never(grid.Outcome) bool { return false }

func values[Value any](take func(grid.Event, Value) error) func(grid.Event) error {
	return func(e grid.Event) error {
		if len(e.Data) == 0 {
			return nil
		}
		value, err := decode[Value](e.Data)
		if err != nil {
			return err
		}
		return take(e, value)
	}
}

func handle[Request any](node *grid.Node, name string, serve func(context.Context, *grid.Task, Request) error) {
	node.Handle(name, func(ctx context.Context, task *grid.Task) error {
		return withRequest(task.Body, func(request Request) error { return serve(ctx, task, request) })
	})
}

// The options are valid. A message is bounded by its size, and PostgreSQL is the judge of its text.
var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode()
	decoding, _ = cbor.DecOptions{MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)

func encode(message any) ([]byte, error) {
	data, err := encoding.Marshal(message)
	if len(data) > grid.MaxChunkBytes {
		return nil, ErrTooLarge()
	}
	return data, err
}

func decode[Message any](data []byte) (message Message, err error) {
	if err := decoding.Unmarshal(data, &message); err != nil {
		return message, grid.Faultf(grid.CodeProtocol, "a message between cells is malformed: %v", err)
	}
	return message, nil
}

// ErrTooLarge refuses a call whose arguments pass the limit.
func ErrTooLarge() error {
	return grid.Faultf(grid.CodeLimit, "the call's arguments are larger than 64 MiB").WithHint("Send them in several calls.")
}

// ErrNotConfigured is the error of a call from a database that has no place yet.
var ErrNotConfigured = grid.Faultf(grid.CodeNotReady, "this database is not a cell of a grid yet").
	WithHint("Give it a place with configure_cell, or \"narugn configure --at X,Y\".")

// Select returns the places of a target's cells.
func Select(node *grid.Node, target grid.Target) ([]grid.Coord, error) {
	m := node.Map()
	if m.Self == nil {
		return nil, ErrNotConfigured
	}
	return m.Select(target)
}
