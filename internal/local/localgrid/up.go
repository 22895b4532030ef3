package localgrid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"reflect"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/local/pgserver"
)

// Options say what Up starts. What they leave out stays as it was last time.
type Options struct {
	Dir string
	// Program is the path of the narugn binary.
	Program string
	// Size is 3x3 for a new grid if it is zero.
	Size Size
	// Server is the URL of a PostgreSQL server to use in place of a private one.
	Server string
	// Change edits the settings of the last run. The processes restart if it alters any.
	Change func(*Settings)
	// Progress is told of anything slow or unusual.
	Progress func(message string)
}

// Up makes the grid if it is new, starts whatever of it is not running, and
// returns when every cell answers. After a failure it can be run again.
func Up(ctx context.Context, options Options) (*Grid, error) {
	_, err := os.Stat(options.Dir)
	isNew := errors.Is(err, fs.ErrNotExist)
	if err := os.MkdirAll(options.Dir, 0o700); err != nil {
		return nil, err
	}
	f, err := lockFolder(ctx, options.Dir, options.Progress)
	if err != nil {
		return nil, err
	}
	defer f.unlock()

	if f.state == nil {
		err = f.create(ctx, options, isNew)
	} else {
		err = f.update(ctx, options)
	}
	if err != nil {
		if isNew {
			_ = os.Remove(f.dir) // It goes only if it is still empty.
		}
		return nil, err
	}
	return f.run(ctx, options.Program)
}

// create checks a new grid's options, and makes its folder.
func (f *folder) create(ctx context.Context, options Options, madeFolder bool) error {
	f.state = &state{
		Size: cmp.Or(options.Size, Size{3, 3}), Private: options.Server == "",
		FirstOID: newFirstOID(), MadeFolder: madeFolder,
	}
	options.Change(&f.Settings)
	if err := f.check(f.Settings); err != nil {
		return err
	}
	if !f.Private {
		given, err := resolveServer(options.Server)
		if err != nil {
			return err
		}
		if err := f.checkRoom(ctx, given); err != nil {
			return err
		}
		f.Server = given.String()
	}
	return f.claim()
}

// update applies options to a grid that exists, and stops what they put out of date.
func (f *folder) update(ctx context.Context, options Options) error {
	const remedy = "choose another folder with --dir, or delete this grid and its data with 'narugn down --delete'"
	if options.Size != (Size{}) && options.Size != f.Size {
		return fmt.Errorf("the grid in %s is %v, not %v; %s", f.dir, f.Size, options.Size, remedy)
	}
	settings, address := f.Settings, f.Server
	options.Change(&settings)
	if err := f.check(settings); err != nil {
		return err
	}
	if options.Server != "" {
		given, err := resolveServer(options.Server)
		if err != nil {
			return err
		}
		if known, err := parseServer(f.Server); err != nil || f.Private || known.place() != given.place() {
			return fmt.Errorf("the grid in %s is not on the server at %s; %s", f.dir, given.place(), remedy)
		}
		// A mistyped password must not replace the good one.
		conn, err := connect(ctx, given.String())
		if err != nil {
			return err
		}
		defer conn.Close(ctx)
		address = given.String()
	}
	if reflect.DeepEqual(settings, f.Settings) && address == f.Server {
		return nil
	}
	stop := f.stopProcesses
	if settings.Pool != f.Settings.Pool { // The private server's max_connections follows the pool.
		stop = func(ctx context.Context) error { return f.stop(ctx, pgserver.Fast) }
	}
	if err := stop(ctx); err != nil {
		return err
	}
	f.Settings, f.Server = settings, address
	return f.save()
}

// check refuses settings that the processes would, before any is stopped for them.
func (s *state) check(settings Settings) error {
	if !settings.Packed && len(s.Size.cells()) > maxProcesses {
		return fmt.Errorf("a %v grid would be more than %d processes; run it in one with --packed", s.Size, maxProcesses)
	}
	return cell.Config{
		Databases: []string{s.Server}, SecretFile: secretFile,
		MaxConnections: settings.MaxConnections, Pool: settings.Pool, Slots: settings.Slots, DeadAfter: settings.DeadAfter, Programs: settings.Programs,
	}.Check()
}

func (f *folder) run(ctx context.Context, program string) (*Grid, error) {
	forProcesses, err := f.startServer(ctx)
	if err != nil {
		return nil, err
	}
	f.layOut()
	running, err := f.running()
	if err != nil {
		return nil, err
	}
	var stopped []*process
	for i, found := range running {
		if found.PID == 0 {
			stopped = append(stopped, &f.Processes[i])
		} else if err := found.Thaw(); err != nil {
			return nil, err
		}
	}
	if err := f.choosePorts(ctx, stopped); err != nil {
		return nil, err
	}
	if err := f.prepareDatabases(ctx); err != nil {
		return nil, err
	}
	if err := f.place(ctx); err != nil {
		return nil, err
	}
	bare, password := forProcesses.split()
	if err := f.writeCredentials(password); err != nil {
		return nil, err
	}

	// A process that ends, ends the wait.
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	for _, p := range stopped {
		ended, err := f.start(ctx, program, p, bare)
		if err != nil {
			return nil, err
		}
		go func() {
			select {
			case <-ended:
				log := f.logPath(p)
				fail(fmt.Errorf("the process of cell %v has stopped; the end of %s:\n%s", p.Cells[0], log, daemon.LogTail(log)))
			case <-ctx.Done():
			}
		}()
	}
	if err := f.awaitCells(ctx); err != nil {
		return nil, err
	}
	return f.describe()
}
