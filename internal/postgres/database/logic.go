package database

import (
	"context"
	"sync/atomic"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/rwlock"
)

// LogicLock is the version of Logic that a database holds, and the lock that keeps a load from changing it under work.
type LogicLock struct {
	lock     rwlock.RWLock
	version  atomic.Pointer[grid.LogicVersion]
	onWanted []func()
}

// RLock keeps the Logic as it is until RUnlock, and returns its version.
func (l *LogicLock) RLock(ctx context.Context) (grid.LogicVersion, error) {
	err := l.lock.RLock(ctx)
	return l.Version(), err
}

// RUnlock ends one RLock.
func (l *LogicLock) RUnlock() { l.lock.RUnlock() }

// Lock waits until nothing uses the Logic, and keeps it so until unlock is called.
func (l *LogicLock) Lock(ctx context.Context) (unlock func(), err error) {
	return l.lock.Lock(ctx, func() {
		for _, wanted := range l.onWanted {
			wanted()
		}
	})
}

// OnWanted has wanted called when Lock begins to wait, so that long work can step aside. Use it before the cell starts.
func (l *LogicLock) OnWanted(wanted func()) { l.onWanted = append(l.onWanted, wanted) }

// Version returns the version that the database holds.
func (l *LogicLock) Version() grid.LogicVersion {
	if version := l.version.Load(); version != nil {
		return *version
	}
	return grid.LogicVersion{}
}

// SetVersion records the version that the database now holds.
func (l *LogicLock) SetVersion(version grid.LogicVersion) { l.version.Store(&version) }
