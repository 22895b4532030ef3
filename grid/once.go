package grid

import (
	"cmp"
	"slices"
	"time"
)

const (
	// seenCalls is how far back a cell can tell which of a caller's calls it has run. It refuses older ones.
	seenCalls = 1 << 16
	// A host can send keptAnswers finished answers again for each of its nodes, and maxKeptAnswers in all.
	keptAnswers    = 512
	maxKeptAnswers = 8192
	// forgetAfter is how long a cell remembers the calls of a process that has since restarted.
	forgetAfter = 10 * time.Minute
)

// taskTable is what keeps "at most once" on one cell. It is guarded by the host's lock.
type taskTable struct {
	origins map[uint64]*origin // by process
	byCall  map[callID]*Task   // the running and the lately finished
}

// origin is a sliding window over one calling process's call numbers. It holds only the words that have a bit set.
type origin struct {
	highest uint64
	seen    []seenWord // in order
	heard   time.Time
}

type seenWord struct{ index, bits uint64 }

// firstTime marks a call as seen, and reports whether it surely was not before.
func (t *taskTable) firstTime(id callID, now time.Time) bool {
	if t.origins == nil {
		t.origins = map[uint64]*origin{}
	}
	o := t.origins[id.process]
	if o == nil {
		o = &origin{}
		t.origins[id.process] = o
	}
	if o.heard, o.highest = now, max(o.highest, id.call); o.highest-id.call >= seenCalls {
		return false
	}
	for len(o.seen) > 0 && o.highest/64-o.seen[0].index > seenCalls/64 {
		o.seen = o.seen[1:]
	}
	i, found := slices.BinarySearchFunc(o.seen, id.call/64, func(w seenWord, index uint64) int { return cmp.Compare(w.index, index) })
	if !found {
		o.seen = slices.Insert(o.seen, i, seenWord{index: id.call / 64})
	}
	word, bit := &o.seen[i].bits, uint64(1)<<(id.call%64)
	first := *word&bit == 0
	*word |= bit
	return first
}

func (t *taskTable) add(id callID, task *Task) {
	if t.byCall == nil {
		t.byCall = map[callID]*Task{}
	}
	t.byCall[id] = task
}

// finishedTasks are those whose answers a host keeps, the oldest first.
type finishedTasks []finishedTask

type finishedTask struct {
	node *Node
	id   callID
}

func (f *finishedTasks) add(n *Node, id callID) {
	*f = append(*f, finishedTask{n, id})
	keep := min(keptAnswers*len(n.host.nodes), maxKeptAnswers)
	for ; len(*f) > keep; *f = (*f)[1:] {
		delete((*f)[0].node.tasks.byCall, (*f)[0].id)
		(*f)[0] = finishedTask{}
	}
}

func (t *taskTable) cancelAll() {
	for _, task := range t.byCall {
		task.cancel()
	}
}

func (t *taskTable) forgetOrigins(now time.Time, v *view) {
	var living map[uint64]bool
	for process, o := range t.origins {
		if now.Sub(o.heard) < forgetAfter {
			continue
		}
		if living == nil {
			living = make(map[uint64]bool, len(v.records))
			for _, r := range v.records {
				living[r.GetProcess()] = true
			}
		}
		if o.heard = now; !living[process] {
			delete(t.origins, process)
		}
	}
}
