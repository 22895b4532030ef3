package jobs

import (
	"time"

	"github.com/google/uuid"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/spill"
	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/rpc"
)

const (
	leaseOp  rpc.Method[*leaseRequest, *leaseReport] = "job.lease"
	homeOp   rpc.Stream[homeRequest]                 = "job.request"
	deleteOp rpc.Method[deleteRequest, []uuid.UUID]  = "job.delete"
	// windDownOp asks a cell to end the leases of the home with some key.
	windDownOp rpc.Method[uuid.UUID, rpc.None] = "job.wind_down"
	// forgetOp tells a cell that some jobs are gone, and missingOp asks a home which of some jobs are.
	forgetOp    rpc.Method[[]uuid.UUID, rpc.None]     = "job.forget"
	missingOp   rpc.Method[[]uuid.UUID, []uuid.UUID]  = "job.missing"
	retentionOp rpc.Method[retentionRequest, *string] = "job.retention"
)

// leaseRequest is consecutive segments of one job, lent to one cell for as long as the crawl that carries them lasts.
type leaseRequest struct {
	Home         uuid.UUID // the key of the home that lends them
	Job, Task    string
	LogicVersion uint64 // zero for a program or a Go function
	Each         bool   // the segments are batches on the cell's own data
	Session      caller.Session
	Span
	First, Last int64
	Payloads    []string      // array text: one for all segments, or one for each
	Timeout     time.Duration // for each segment
	// Jobs, if set, are several jobs of one segment each, which stand in for the segments from 1 on.
	Jobs []leasedJob
}

type leasedJob struct {
	_      struct{} `cbor:",toarray"`
	ID     uuid.UUID
	Lo, Hi int64
}

func (l *leaseRequest) bounds(segment int64) (lo, hi int64) {
	if len(l.Jobs) > 0 {
		return l.Jobs[segment-1].Lo, l.Jobs[segment-1].Hi
	}
	return l.Bounds(segment)
}

func (l *leaseRequest) payload(segment int64) string {
	if len(l.Payloads) > 1 {
		return l.Payloads[segment-l.First]
	}
	return l.Payloads[0]
}

func (l *leaseRequest) isAdmin() bool { return l.Session.Rights == caller.Admin }

// leaseReport is news from the cell that holds a lease.
type leaseReport struct {
	Outcomes     []*segmentOutcome // in order
	ReturnedFrom int64             // the cell will not start this segment or any later one
	Pure         bool              // the task has no side effects
	Stopping     bool              // the cell stops once the home has ended the lease

	Part *outputPart `cbor:",omitempty"` // if set, it is all that the report has
}

type segmentOutcome struct {
	_       struct{} `cbor:",toarray"`
	Segment int64
	Output  string // array text
	Fault   *grid.Fault
	Took    time.Duration

	Long *spill.Buffer `cbor:"-"` // takes the place of an Output that is long
}

// homeRequest is a request to the home of a job, from any cell.
type homeRequest struct {
	Action Action
	Ref
	Asker   caller.Identity
	Partial bool
}
