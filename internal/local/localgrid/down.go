package localgrid

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/narugn/narugn/internal/local/pgserver"
)

// Down stops the grid in a folder and keeps its data, or returns ErrNoGrid.
func Down(ctx context.Context, dir string, progress func(string)) error {
	return withGrid(ctx, dir, progress, func(f *folder) error { return f.stop(ctx, pgserver.Fast) })
}

// Delete stops the grid in a folder and deletes what Up made, the databases included.
func Delete(ctx context.Context, dir string, progress func(string)) error {
	return withGrid(ctx, dir, progress, func(f *folder) error {
		// Data that is about to go needs no checkpoint.
		if err := f.stop(ctx, pgserver.Immediate); err != nil {
			return err
		}
		switch {
		case f.Private:
		case f.copied:
			f.progress("Kept the databases on the server, since this folder is a copy and they are the original's.")
		default:
			if err := f.dropDatabases(ctx); err != nil {
				return err
			}
		}
		return f.erase()
	})
}

func withGrid(ctx context.Context, dir string, progress func(string), work func(*folder) error) error {
	f, err := lockFolder(ctx, dir, progress)
	if err == nil {
		defer f.unlock()
	}
	switch {
	case errors.Is(err, fs.ErrNotExist) || err == nil && f.state == nil:
		return fmt.Errorf("%w in %s", ErrNoGrid, dir)
	case err != nil:
		return err
	default:
		return work(f)
	}
}

// stop stops the processes, and then the server if it is the grid's own.
func (f *folder) stop(ctx context.Context, mode pgserver.Mode) error {
	if err := f.stopProcesses(ctx); err != nil || !f.Private {
		return err
	}
	postgres, err := f.privateServer()
	if err != nil {
		return err
	}
	grace, cancel := context.WithTimeout(ctx, stopGrace)
	defer cancel()
	if err := postgres.Stop(grace, mode); err == nil || ctx.Err() != nil {
		return err
	}
	return postgres.Stop(ctx, pgserver.Immediate)
}
