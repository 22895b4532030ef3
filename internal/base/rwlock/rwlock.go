// Package rwlock has a readers-writer lock whose waits can be cancelled.
package rwlock

import (
	"context"
	"sync"
)

// RWLock is held by many readers or by one writer. A writer that waits keeps new readers out. The zero value is free.
type RWLock struct {
	mu       sync.Mutex
	readers  int
	unlocked chan struct{} // set while a writer has it or waits for readers
	drained  chan struct{} // set while that writer waits
}

// RLock waits for the writer, if there is one. After a nil error, call RUnlock.
func (l *RWLock) RLock(ctx context.Context) error {
	if err := l.awaitNoWriter(ctx); err != nil {
		return err
	}
	l.readers++
	l.mu.Unlock()
	return nil
}

// awaitNoWriter returns with the mutex held.
func (l *RWLock) awaitNoWriter(ctx context.Context) error {
	for {
		l.mu.Lock()
		unlocked := l.unlocked
		if unlocked == nil {
			return nil
		}
		l.mu.Unlock()
		select {
		case <-unlocked:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// RUnlock ends one RLock.
func (l *RWLock) RUnlock() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.readers--; l.readers == 0 && l.drained != nil {
		close(l.drained)
		l.drained = nil
	}
}

// Lock keeps new readers out, calls waiting (if it is not nil), and waits for the readers to finish.
// Calling unlock again does nothing.
func (l *RWLock) Lock(ctx context.Context, waiting func()) (unlock func(), err error) {
	if err := l.awaitNoWriter(ctx); err != nil {
		return nil, err
	}
	drained := make(chan struct{})
	if l.unlocked = make(chan struct{}); l.readers == 0 {
		close(drained)
	} else {
		l.drained = drained
	}
	l.mu.Unlock()
	unlock = sync.OnceFunc(func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		close(l.unlocked)
		l.unlocked, l.drained = nil, nil
	})
	if waiting != nil {
		waiting()
	}
	select {
	case <-drained:
		return unlock, nil
	case <-ctx.Done():
		unlock()
		return nil, ctx.Err()
	}
}
