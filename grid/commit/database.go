package commit

import (
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"strconv"
	"time"

	"github.com/narugn/narugn/grid"
)

// ID names a change by 32 hexadecimal digits. The first 12 are the milliseconds at which it began,
// so that of two changes that wait for each other, the younger can give way.
type ID string

// NewID returns the id of a change that begins now.
func NewID() ID {
	var random [10]byte
	rand.Read(random[:])
	return ID(fmt.Sprintf("%012x%x", time.Now().UnixMilli(), random))
}

// Time returns when the change began, by the clock of whoever made its id.
func (id ID) Time() time.Time {
	millis, _ := strconv.ParseInt(string(id[:min(12, len(id))]), 16, 64) // an id that is none gives the zero of the clock
	return time.UnixMilli(millis)
}

// ParseID checks an id that a user gives.
func ParseID(text string) (ID, error) {
	raw, err := hex.DecodeString(text)
	if err != nil || len(raw) != 16 {
		return "", grid.Faultf(grid.CodeBadParameter, "%.40q is not the id of a change", text).
			WithHint("An id has 32 hexadecimal digits. \"narugn change list\" shows them.")
	}
	return ID(hex.EncodeToString(raw)), nil
}

// Info describes a change, for the records that the cells keep of it.
type Info struct {
	ID          ID
	Coordinator string // the cell's id
	At          time.Time
	Role        string
	Kind        string
	Target      string
}

// Step is a piece of work that only the [Database] understands.
type Step struct {
	Kind string
	Body []byte
}

// Vote is a cell's promise to commit.
type Vote struct {
	// Prepared says that the transaction will outlive any crash.
	Prepared bool
	// Witness is what [Database.Repeat] compares another run with.
	Witness      []byte
	ReturnedRows bool
	// Guarded says that the steps themselves refuse to destroy data, and so can be run again at any time.
	Guarded bool
}

// Decision is the stored word that a change commits. Fields are only ever added to it.
type Decision struct {
	Info
	Decided time.Time
	// Conditional says that it holds only if the caller's own transaction has committed.
	Conditional bool
	Voters      []Voter
	Steps       []Step // none if every voter has prepared
	StepCount   int
}

// Voter is one cell of a decision.
type Voter struct {
	Cell  string // its id
	Vote  Vote
	Steps []int // those that it ran
}

// Note says that a coordinator may owe this cell a decision about a transaction that was not prepared.
type Note struct {
	ID          ID
	Coordinator string
}

// Prepared names a prepared transaction.
type Prepared struct {
	ID          ID
	Coordinator string
}

// Ending is what a cell has stored about how a change ended there.
type Ending string

// The endings.
const (
	NotEnded   Ending = ""
	Committed  Ending = "committed"
	RolledBack Ending = "rolled_back"
	Abandoned  Ending = "abandoned"
)

// Session names a connection to a cell's server. Zero stands for a prepared transaction.
type Session uint32

// Wait says that one session of a cell's server waits for another's lock.
type Wait struct {
	Waiter, Blocker Session
	// Who describes the blocker to a user.
	Who string
}

// Database is a cell's database. After an error whose outcome is [grid.Unknown], a write may still take effect at any time.
type Database interface {
	// Begin returns a transaction, which needs nothing until its first step.
	Begin() Tx
	// Repeat runs a change again, and leaves its transaction ready to commit. It first makes sure that the change
	// has not ended here and cannot end in any other transaction; if it has, there is no transaction.
	Repeat(ctx context.Context, repeat Repeat) (Repeated, error)
	// Ending reads the record of a change.
	Ending(ctx context.Context, id ID) (Ending, error)
	// Seal records an ending unless there is one, so that the change cannot commit later. It returns the one that stands.
	Seal(ctx context.Context, info Info, ending Ending) (Ending, error)

	// Prepared lists the cell's prepared transactions.
	Prepared(ctx context.Context) ([]Prepared, error)
	// FinishPrepared ends one, if it is there.
	FinishPrepared(ctx context.Context, prepared Prepared, commit bool) error

	Notes(ctx context.Context) ([]Note, error)
	AddNote(ctx context.Context, note Note) error
	DropNote(ctx context.Context, id ID) error

	// Decisions returns the stored decisions, having made sure that no earlier call of Store can still add one.
	Decisions(ctx context.Context) ([]*Decision, error)
	// Store adds and drops decisions, all or none.
	Store(ctx context.Context, add []*Decision, drop []ID) error
	// Verdict says how the transaction of the caller of a conditional decision ended, or after a short wait that it has not.
	Verdict(ctx context.Context, id ID) (Ending, error)

	// Waits lists who waits for whom on the cell's server.
	Waits(ctx context.Context) ([]Wait, error)
}

// Tx is a cell's transaction for one change. Apart from Session, its methods are called one at a time.
// Commit, CommitAlone, Rollback and Close each end its use, whatever they return.
type Tx interface {
	// Run runs a step, and sends its answer through task. A step that fails, or is not to be kept, leaves no trace.
	Run(ctx context.Context, task *grid.Task, step Step, keep bool) error
	// Undo takes back all but so many steps.
	Undo(ctx context.Context, kept int) error
	// Vote records the change and does every check that a commit would.
	Vote(ctx context.Context, info Info) (Vote, error)
	// Commit follows Vote, and is durable when it returns.
	Commit(ctx context.Context) error
	// CommitAlone records the change and commits it, with no vote.
	CommitAlone(ctx context.Context, info Info) error
	// Rollback fails only if a prepared transaction may be left.
	Rollback(ctx context.Context) error
	// Close gives up the connection. A prepared transaction stays, and any other is undone.
	Close()
	// Alive reports whether the work so far is still there, as far as is known without asking.
	Alive() bool
	// Session returns the transaction's connection, or else whether it is waiting for one.
	Session() (session Session, queued bool)
}

// Repeat is a committed change that a cell has to run again.
type Repeat struct {
	Info  Info
	Steps []Step
	Vote  Vote
	// First says that the cell has only tried the change so far. Nothing else can be running it, and the risk is not asked for.
	First bool `cbor:"-"`
}

// Repeated is what came of [Database.Repeat]. At most one of Ending, Refusal and Tx is set.
type Repeated struct {
	Ending Ending
	// Refusal is an error of the steps that trying again would not cure.
	Refusal *grid.Fault
	Tx      Tx
	// Risk says how committing Tx could destroy newer data, or is empty.
	Risk string
}
