package gridport

import (
	"sync"
	"time"

	"github.com/narugn/narugn/internal/postgres/pool"
)

const (
	unreadTimeout = 10 * time.Minute
	// crowdedTimeout applies while work waits for a full pool. Without it, a dozen clients
	// that sit in a pager would stop every call and job of the grid for unreadTimeout.
	crowdedTimeout = 30 * time.Second
	crowdCheck     = time.Second
)

// unreadWatch cancels a result that its client has left unread for too long.
type unreadWatch struct {
	poolUse func() pool.Use
	cancel  func(error)

	mu    sync.Mutex
	timer *time.Timer
	since time.Time // zero while the client is reading
}

func (w *unreadWatch) start() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.since = time.Now(); w.timer == nil {
		w.timer = time.AfterFunc(crowdedTimeout, w.check)
	} else {
		w.timer.Reset(crowdedTimeout)
	}
}

func (w *unreadWatch) stop() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.since = (time.Time{}); w.timer != nil {
		w.timer.Stop()
	}
}

func (w *unreadWatch) check() {
	use := w.poolUse()
	w.mu.Lock()
	defer w.mu.Unlock()
	switch unread := time.Since(w.since); {
	case w.since.IsZero(), unread < crowdedTimeout: // The client read on just as the timer fired.
	case unread >= unreadTimeout:
		w.cancel(cancelled("its rows having gone unread for " + unreadTimeout.String()))
	case use.Waiting > 0 && use.Full:
		w.cancel(cancelled("its rows having gone unread for " + crowdedTimeout.String() + " while other work waited for a connection").
			WithHint("Read the rows sooner, or raise the cells' --pool."))
	default:
		w.timer.Reset(crowdCheck)
	}
}
