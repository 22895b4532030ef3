package jobs

import (
	"context"
	"maps"
	"time"

	"github.com/google/uuid"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/caller"
)

// Kind says how a job is cut into segments.
type Kind string

// The kinds of job, each named after the SQL function that submits it.
const (
	KindRange Kind = "range"
	KindMap   Kind = "map"
	KindEach  Kind = "each"
)

// State is how far a job, or one of its segments, has come.
type State string

// The states of a job.
const (
	Waiting   State = "waiting"
	Running   State = "running"
	Done      State = "done"
	Failed    State = "failed"
	Cancelled State = "cancelled"
)

func (s State) ended() bool { return s != Waiting && s != Running }

// Job is what was submitted, with its progress as last saved.
type Job struct {
	ID   uuid.UUID
	Kind Kind
	Task string
	// IsLogic tells a Logic function from a program or a Go function.
	IsLogic bool
	Span
	// Payload is the text of a PostgreSQL array.
	Payload     string
	LargestItem int
	Target      string
	MinCells    int
	MaxCells    int // 0 is no limit
	Attempts    int
	Timeout     time.Duration // 0 is none
	Pause       time.Duration
	Admin       bool
	Settings    map[string]string
	SubmittedBy string
	// HomeID is the id that the home had when it took a KindEach job.
	HomeID string
	Progress

	// inherited says that an earlier process left the job, and that its lost segments use up attempts.
	inherited bool
}

// travelsWith says that a job of the same queue can be lent in one request with the first, which may be itself.
// A lost request costs each of its jobs an attempt, so one that has no second goes alone.
func (j *Job) travelsWith(first *Job) bool {
	return j.Kind == KindRange && j.Total == 1 && j.State == Waiting && j.HandedOut == 0 && j.LogicVersion == 0 && j.Attempts > 1 &&
		j.submitter() == first.submitter() && j.Timeout == first.Timeout && maps.Equal(j.Settings, first.Settings)
}

func (j *Job) submitter() caller.Identity { return identityOf(j.SubmittedBy, j.Admin) }

func identityOf(role string, admin bool) caller.Identity {
	if admin {
		return caller.Identity{Rights: caller.Admin, Role: role}
	}
	return caller.Identity{Role: role}
}

// session returns the submitter and their settings. The cell that runs a segment checks them.
func (j *Job) session() caller.Session {
	return caller.Session{Identity: j.submitter(), Settings: caller.Stored(j.Settings)}
}

// Progress is all that a home needs to resume a job, and all that its status shows.
type Progress struct {
	Revision int64
	State    State
	// LogicVersion and LogicHash name the Logic that the job is bound to, if any yet.
	LogicVersion uint64
	LogicHash    string
	// Done and Total count segments, or cells for KindEach.
	Done, Total int64
	// DoneThrough is the last segment before the first unfinished one.
	DoneThrough int64
	// HandedOut is the last segment that was ever leased. Those up to it are done unless Open lists them.
	HandedOut   int64
	Open        []OpenSegments
	CellsAtWork int
	WaitingFor  string
	LastError   *grid.Fault
}

// OpenSegments is a run of unfinished segments with one history. For KindEach it is one cell's next batch.
type OpenSegments struct {
	First    int64  `json:"first"`
	Last     int64  `json:"last"`
	State    State  `json:"state"`
	X        *int32 `json:"x,omitempty"`
	Y        *int32 `json:"y,omitempty"`
	Attempts int    `json:"attempts"`
	Error    string `json:"error,omitempty"`
}

func (o OpenSegments) on(at grid.Coord) OpenSegments {
	o.X, o.Y = &at.X, &at.Y
	return o
}

func (o OpenSegments) cell() grid.Coord { return grid.Coord{X: *o.X, Y: *o.Y} }

// Result is a finished segment.
type Result struct {
	Segment   int64
	Cell      grid.Coord
	Attempts  int
	LastError string
	// Output is the text of a PostgreSQL array with one element a row.
	Output string
	// Long takes the place of an Output that is long.
	Long *spill.Buffer
}

// Change is one job's new progress, with the results that it counts for the first time.
// For KindEach a cell's results are in order, and replace any that it has from the first of them on.
type Change struct {
	ID   uuid.UUID
	Kind Kind
	Progress
	Results []Result
}

// Watermark is a point in a store's history. The zero value is its beginning.
type Watermark string

// unreadableError is the reason that a database which is up cannot give a job's items.
type unreadableError struct{ *grid.Fault }

func (e unreadableError) fault() *grid.Fault {
	fault := shorten(e.Fault)
	fault.Message = "its item cannot be read at the job's home: " + fault.GetMessage()
	return fault
}

// Store keeps the jobs of one home.
type Store interface {
	// Active returns the waiting and running jobs that were submitted or retried after a watermark, oldest first,
	// and the watermark for the next time. It may repeat some.
	Active(ctx context.Context, after Watermark) ([]*Job, Watermark, error)
	// Save applies each change whole, if the job is still at the change's revision, and counts the revision up.
	// It returns the jobs that were not.
	Save(ctx context.Context, changes []*Change) (stale map[uuid.UUID]bool, err error)
	// Payloads returns the payload of each segment of a KindMap job from first to last.
	// If the database answers, but not with those, the error is an unreadableError.
	Payloads(ctx context.Context, id uuid.UUID, first, last int64) ([]string, error)
}
