package commit

import (
	"context"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/narugn/narugn/grid"
)

// The kinds of crawl.
const (
	kindStep        = "change.step"
	kindUndo        = "change.undo"
	kindVote        = "change.vote"
	kindCommit      = "change.commit"
	kindCommitAlone = "change.commit_alone"
	kindRollback    = "change.rollback"
	kindSeal        = "change.seal"
	kindAsk         = "change.ask"      // a cell asks the coordinator about one change
	kindAskOwed     = "change.ask_owed" // one that has restarted asks about all
	kindAskPeer     = "change.ask_peer"
	kindWaits       = "change.waits"
	kindList        = "change.list"
	kindSettle      = "change.settle"
	kindLeave       = "change.leave"
)

func (m *Manager) handleMessages() {
	m.node.Handle(kindStep, func(ctx context.Context, task *grid.Task) error {
		var request stepRequest
		body, err := decoding.UnmarshalFirst(task.Body, &request)
		if err != nil {
			return errMalformed(err)
		}
		return m.serveStep(ctx, task, request, body)
	})
	handle(m, kindUndo, m.serveUndo)
	handle(m, kindVote, m.serveVote)
	handle(m, kindCommit, m.serveCommit)
	handle(m, kindCommitAlone, m.serveCommitAlone)
	handle(m, kindRollback, m.serveRollback)
	handle(m, kindSeal, m.serveSeal)
	handle(m, kindAsk, m.serveAsk)
	handle(m, kindAskOwed, m.serveAskOwed)
	handle(m, kindAskPeer, m.serveAskPeer)
	handle(m, kindWaits, m.serveWaits)
	handle(m, kindList, m.serveList)
	handle(m, kindSettle, m.serveSettle)
	handle(m, kindLeave, m.serveLeave)
}

// header says what a cell's transaction must hold before it does what the message asks.
// So a message that is lost, or comes late, cannot leave a step in it that the caller has undone.
type header struct {
	_           struct{} `cbor:",toarray"`
	ID          ID
	Coordinator string
	// Serial counts the change's messages. A step is known by that of the message that brought it.
	Serial uint32
	Kept   []uint32 // the steps that stand
	Joined places   // the cells that have run any of them
}

// places are coordinates, as x and y in turn.
type places []int32

func placesOf(cells []grid.Coord) places {
	p := make(places, 0, 2*len(cells))
	for _, at := range cells {
		p = append(p, at.X, at.Y)
	}
	return p
}

func (p places) has(at grid.Coord) bool {
	for i := 0; i+1 < len(p); i += 2 {
		if p[i] == at.X && p[i+1] == at.Y {
			return true
		}
	}
	return false
}

func (p places) cells() (cells []grid.Coord) {
	for i := 0; i+1 < len(p); i += 2 {
		cells = append(cells, grid.Coord{X: p[i], Y: p[i+1]})
	}
	return cells
}

// stepRequest is followed by the step's body, which the cells of a process so have in common.
type stepRequest struct {
	_      struct{} `cbor:",toarray"`
	Header header
	Kind   string
	Keep   bool
	Repair bool
	// Begins says that the step is the first of a change on several cells, which holds nothing yet.
	Begins bool
	Wide   *wideStep
}

type wideStep struct {
	Info  Info
	Trial bool // the change never commits
	// Holds says that the coordinator's own cell keeps its transaction open.
	Holds bool
}

type voteRequest struct {
	_           struct{} `cbor:",toarray"`
	Header      header
	Info        Info
	Conditional bool
}

// name says which change a message is about.
type name struct {
	_           struct{} `cbor:",toarray"`
	ID          ID
	Coordinator string
}

// inquiry is a cell's question to a coordinator.
type inquiry struct {
	ID   ID
	Cell string
	Lost bool // the cell's transaction is gone
}

// status is what has become of a change, for one cell.
type status uint8

const (
	statusUnknown  status = iota
	statusOpen            // nobody will hear that it has committed for at least a lease
	statusDeciding        // the decision is being stored, or the caller's own commit is under way
	statusCommit
	statusRollback
)

// ruling is a coordinator's answer.
type ruling struct {
	Status status
	// Awaited says of a wide change that has been decided what statusOpen does: its caller still waits.
	Awaited bool
	// For a cell whose transaction is gone:
	Repeat *Repeat
	Age    time.Duration // of the decision
	// Unchecked is how much longer the cell may commit its repeat without comparing it.
	Unchecked time.Duration
}

// none is a request or an answer that says nothing.
type none struct{}

var (
	encoding, _ = cbor.EncOptions{Time: cbor.TimeRFC3339Nano}.EncMode() // fails only for bad options
	decoding, _ = cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid}.DecMode()
)

func encode(message any) []byte {
	data, err := encoding.Marshal(message)
	if err != nil {
		panic(err) // the messages are plain structs
	}
	return data
}

func decode[M any](data []byte) (message M, err error) {
	if err := decoding.Unmarshal(data, &message); err != nil {
		return message, errMalformed(err)
	}
	return message, nil
}

func errMalformed(err error) error {
	return grid.Faultf(grid.CodeProtocol, "a message about a change is malformed: %v", err)
}

// Encode returns a decision as a [Database] stores it.
func (d *Decision) Encode() []byte { return encode(d) }

// DecodeDecision reads what [Decision.Encode] wrote.
func DecodeDecision(data []byte) (*Decision, error) {
	d, err := decode[Decision](data)
	return &d, err
}

func handle[Q, A any](m *Manager, kind string, serve func(context.Context, Q) (A, error)) {
	m.node.Handle(kind, func(ctx context.Context, task *grid.Task) error {
		request, err := decode[Q](task.Body)
		if err != nil {
			return err
		}
		answer, err := serve(ctx, request)
		if _, empty := any(answer).(none); err != nil || empty {
			return err
		}
		if err := task.Emit(ctx, grid.Chunk{Data: encode(answer)}); err != nil {
			return grid.Ended(grid.Unknown, err)
		}
		return nil
	})
}

// reply is one cell's answer, which is the zero value unless the outcome is OK.
type reply[A any] struct {
	grid.Report
	answer A
}

func ask[A any](ctx context.Context, m *Manager, kind string, request any, cells ...grid.Coord) []reply[A] {
	return crawl[A](ctx, m, grid.Spec{Kind: kind, Body: encode(request), Cells: cells})
}

// askEagerly is for when the answers that have come count, even if others do not come in time.
func askEagerly[A any](ctx context.Context, m *Manager, kind string, request any, cells ...grid.Coord) []reply[A] {
	return crawl[A](ctx, m, grid.Spec{Kind: kind, Body: encode(request), Cells: cells, Eager: true})
}

func crawl[A any](ctx context.Context, m *Manager, spec grid.Spec) []reply[A] {
	if len(spec.Cells) == 0 {
		return nil
	}
	replies := make([]reply[A], len(spec.Cells))
	for i, a := range m.node.Ask(ctx, spec) {
		replies[i].Report = a.Report
		if a.Outcome != grid.OK || len(a.Data) == 0 {
			continue
		}
		answer, err := decode[A](a.Data)
		if err != nil {
			replies[i].Outcome, replies[i].Fault = grid.Unknown, grid.AsFault(err)
			continue
		}
		replies[i].answer = answer
	}
	return replies
}
