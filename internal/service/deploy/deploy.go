// Package deploy gives every cell of a grid the same Logic.
//
// A load is one two-step transaction of the grid. With every cell's write slot in hand, it has the cells
// hold back their calls, runs the script on all, and commits. Two loads therefore take turns, and each
// builds on the newest version that its cells have. A load that commits has more than half of the cells,
// so the next one meets it. Each cell then gossips its version, and one that hears of a newer follows.
package deploy

import (
	"bytes"
	"context"
	"encoding/json"
	"log/slog"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/frontend/door"
	"github.com/narugn/narugn/internal/gate"
	"github.com/narugn/narugn/internal/service/calls"
	"github.com/narugn/narugn/internal/store"
)

// The kinds of crawl.
const (
	kindSurvey  = "logic.survey"
	kindLoad    = "logic.load"
	kindFollow  = "logic.follow"
	kindHistory = "logic.history"
	kindScript  = "logic.script"
)

// Config describes a Service.
type Config struct {
	Node   *grid.Node
	Store  *store.Store
	Calls  *calls.Service
	Door   *door.Door
	Logger *slog.Logger
}

// Service is one cell's side of loads: those that it directs, and its share of others'.
type Service struct {
	Config
	// catalogs keeps the sweep from dropping what a load is reading.
	catalogs  gate.Gate
	sweepDue  signal
	followDue signal
}

// New makes the service. Run [Service.Follow] and [Service.Sweep] once the cell has started.
func New(config Config) *Service {
	s := &Service{Config: config, sweepDue: make(signal, 1), followDue: make(signal, 1)}
	s.Node.Handle(kindSurvey, s.serveSurvey)
	s.Node.Handle(kindLoad, s.serveLoad)
	s.Node.Handle(kindFollow, s.serveFollow)
	s.Node.Handle(kindHistory, s.serveHistory)
	s.Node.Handle(kindScript, s.serveScript)
	s.handleRequests()
	s.Store.Listen("narugn_sweep", func(string) { s.sweepDue.raise() })
	s.Store.OnConnect(func(ctx context.Context) error {
		s.sweepDue.raise()
		s.followDue.raise()
		return s.readHead(ctx)
	})
	return s
}

// signal wakes a loop. It has room for one.
type signal chan struct{}

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// encode makes a message: one line of JSON, and then a script as it is.
func encode(head any, script string) []byte {
	line, err := json.Marshal(head)
	if err != nil {
		panic(err) // the messages are plain structs
	}
	return append(append(line, '\n'), script...)
}

func decode(message []byte, head any) (script string, err error) {
	line, rest, _ := bytes.Cut(message, []byte{'\n'})
	if err := json.Unmarshal(line, head); err != nil {
		return "", grid.Faultf(grid.CodeProtocol, "a message about Logic is malformed: %v", err)
	}
	return string(rest), nil
}

func answer(ctx context.Context, task *grid.Task, head any, script string) error {
	return task.Emit(ctx, grid.Chunk{Data: encode(head, script)})
}

// step runs one crawl of a transaction, and returns the answers of the cells that gave one.
func step[A any](ctx context.Context, txn *grid.Txn, kind string, body []byte) (map[grid.Coord]A, error) {
	answers := map[grid.Coord]A{}
	err := txn.Step(ctx, kind, body, func(e grid.Event) (err error) {
		if len(e.Data) > 0 {
			var a A
			_, err = decode(e.Data, &a)
			answers[e.At] = a
		}
		return err
	})
	return answers, err
}
