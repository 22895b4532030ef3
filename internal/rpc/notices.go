package rpc

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/narugn/narugn/grid"
)

const (
	// noticeDelay is how long a notice waits for other cells to repeat it.
	noticeDelay = 2 * time.Second
	// maxNotices bounds those that wait.
	maxNotices = 1000
)

// Notices passes the cells' notices on, in order, and one that several cells repeat only once.
// A notice waits until every cell of the call has raised it or the call ends, and for at most two seconds.
type Notices struct {
	m     *grid.Map
	cells int
	sink  NoticeSink
	// untimed is for a sink that must be called from the goroutine of the call.
	untimed bool

	mu      sync.Mutex
	waiting []*notice
	timer   *time.Timer
	err     error
}

type notice struct {
	*grid.Fault
	cells []grid.Coord
}

// NewNotices is for a call to so many cells. The sink must take notices from any goroutine. End with Flush.
func NewNotices(m *grid.Map, cells int, sink NoticeSink) *Notices {
	return &Notices{m: m, cells: cells, sink: sink}
}

// Take takes an event's notice, if it has one.
func (n *Notices) Take(e grid.Event) error {
	if e.Notice == nil {
		return nil
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	i := slices.IndexFunc(n.waiting, func(w *notice) bool {
		return w.GetMessage() == e.Notice.GetMessage() && proto.Equal(w.Fault, e.Notice) && !slices.Contains(w.cells, e.At)
	})
	if i < 0 {
		i, n.waiting = len(n.waiting), append(n.waiting, &notice{Fault: e.Notice})
	}
	n.waiting[i].cells = append(n.waiting[i].cells, e.At)
	for len(n.waiting) > maxNotices || len(n.waiting) > 0 && len(n.waiting[0].cells) == n.cells {
		n.sendFirst()
	}
	if len(n.waiting) > 0 && n.timer == nil && !n.untimed {
		n.timer = time.AfterFunc(noticeDelay, func() { _ = n.Flush() }) // the last Flush returns the error too
	}
	return n.err
}

// Flush passes on the notices that wait.
func (n *Notices) Flush() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.timer != nil {
		n.timer.Stop()
		n.timer = nil
	}
	for len(n.waiting) > 0 {
		n.sendFirst()
	}
	return n.err
}

func (n *Notices) sendFirst() {
	first := n.waiting[0]
	if n.waiting = n.waiting[1:]; n.err != nil {
		return
	}
	fault := OnCell(n.m, first.cells[0], first.Fault)
	if count := len(first.cells); count > 1 {
		fault.Message = fmt.Sprintf("%d cells: %s", count, first.GetMessage())
		if slices.SortFunc(first.cells, grid.Coord.Compare); count < n.cells {
			fault.Detail = strings.TrimSpace(fmt.Sprintf("%s\nIt comes from %s.", fault.GetDetail(), cellsPhrase(n.m, first.cells)))
		}
	}
	n.err = n.sink.Notice(fault)
}
