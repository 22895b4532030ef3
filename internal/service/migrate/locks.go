package migrate

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
	"github.com/narugn/narugn/internal/base/backoff"
)

// The times leave room for a busy machine within the promise that a wait holds nobody up for more than 1 s.
const (
	lookEvery   = 100 * time.Millisecond
	holdUpLimit = 350 * time.Millisecond
	// leastPatience is how long a wait that holds nobody up lasts before it makes room for other cells. Autovacuum yields within it.
	leastPatience = 1500 * time.Millisecond
)

// blocked ends a visit that has stepped back from a lock.
type blocked struct{ by string }

const waitsFor = "it waits for "

func (b *blocked) Error() string { return waitsFor + b.by }

// patience says when a step gives up a wait that holds nobody up.
type patience uint8

const (
	// stepsBack makes room for other cells.
	stepsBack patience = iota
	// staysIfRoom is for a CONCURRENTLY statement, which waits by design, and does so in place unless its connection is wanted.
	staysIfRoom
	// stays is for a step that cannot be tried again.
	stays
)

// lockWatch follows the waits of one piece of work, over all its visits.
type lockWatch struct {
	// timeout is the caller's lock_timeout. Zero is no limit.
	timeout time.Duration

	mu sync.Mutex
	// spent is the time that the current step has waited for locks, and between its tries.
	spent     time.Duration
	steppedAt time.Time // when it last stepped back, until the next try begins
	began     time.Time // this try
	patience  patience
	parked    *blocked // set while the visit waits without ending
}

// begin starts a try of a step.
func (w *lockWatch) begin(p patience) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.began, w.patience = time.Now(), p
}

// advance says that a step has committed.
func (w *lockWatch) advance() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.spent, w.steppedAt = 0, time.Time{}
}

func (w *lockWatch) hasWaited() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.spent > 0
}

func (w *lockWatch) park(b *blocked) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.parked = b
}

func (w *lockWatch) isParked() *blocked {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.parked
}

// stepBack notes that a visit was blocked, and returns a [*Problem] in place of that once the time is up.
func (w *lockWatch) stepBack(b *blocked) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.steppedAt, w.parked = time.Now(), nil; !w.expired() {
		return b
	}
	return &Problem{
		Code: grid.CodeLockTimeout, Message: fmt.Sprintf("it waited longer than lock_timeout for %s", b.by),
		Hint: "End the transaction that holds the lock, or raise lock_timeout.",
	}
}

func (w *lockWatch) expired() bool { return w.timeout > 0 && w.spent >= w.timeout }

// run watches a backend from the process's own connection, and returns once it has to step back, or ctx has ended.
func (w *lockWatch) run(ctx context.Context, s *Service, pid uint32) error {
	w.mu.Lock()
	if w.began, w.parked = time.Now(), nil; !w.steppedAt.IsZero() {
		w.spent, w.steppedAt = w.spent+time.Since(w.steppedAt), time.Time{}
	}
	w.mu.Unlock()
	// Short waits add up for whoever is behind a lock that the transaction already has.
	var waited, heldUp time.Duration
	for last := time.Now(); backoff.Sleep(ctx, lookEvery); {
		waits, err := s.Changes.Waits(ctx)
		if err != nil {
			continue // the visit's own connection will tell if the database has gone
		}
		passed := time.Since(last)
		last = last.Add(passed)
		own := slices.IndexFunc(waits, func(wait commit.Wait) bool { return wait.Waiter == commit.Session(pid) })
		if !slices.ContainsFunc(waits, func(wait commit.Wait) bool { return wait.Blocker == commit.Session(pid) }) {
			heldUp = 0
		} else if own >= 0 {
			heldUp += passed
		}
		var b *blocked
		if waited += passed; own >= 0 {
			b = &blocked{by: cmp.Or(waits[own].Who, "a lock")}
		} else {
			waited = 0
		}
		if w.look(b, passed, waited, s.isCrowded()) || heldUp >= holdUpLimit && b != nil {
			return b
		}
	}
	return nil
}

// isCrowded reports whether other work waits for a connection that only a visit's end may free.
func (s *Service) isCrowded() bool {
	use := s.DB.PoolUse()
	return use.Full && use.Crowded
}

// look takes what the backend waits for, if anything, and reports whether it has waited long enough.
// Stepping back throws the step's work away, so a step waits at least as long as it has worked.
func (w *lockWatch) look(b *blocked, passed, waited time.Duration, crowded bool) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.parked = nil; b == nil {
		return false
	}
	if w.spent += passed; w.patience != stepsBack && waited >= leastPatience {
		w.parked = b
	}
	worked := time.Since(w.began) - waited
	return w.expired() || waited >= max(leastPatience, worked) && (w.patience == stepsBack || w.patience == staysIfRoom && crowded)
}
