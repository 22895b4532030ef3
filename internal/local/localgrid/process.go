package localgrid

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/local/freeport"
)

// stopGrace is how long a process has to stop cleanly before it is killed.
const stopGrace = 15 * time.Second

// process is one `narugn serve` of the grid.
type process struct {
	Cells    []grid.Coord `json:"cells"`
	LinkPort int          `json:"link_port"`
	SQLPort  int          `json:"sql_port"`
	HTTPPort int          `json:"http_port"`
	// Mark is the start of its arguments. It is saved before the process starts and
	// stands in for a pid, so no process is ever lost and no stranger signalled.
	Mark string `json:"mark"`
}

// markPrefix starts every mark.
const markPrefix = "serve --secret-file "

func (p process) linkAddress() string { return freeport.Address(p.LinkPort) }
func (p process) sqlAddress() string  { return freeport.Address(p.SQLPort) }
func (p process) httpAddress() string { return freeport.Address(p.HTTPPort) }

// running returns the system's process for each of the grid's, with a PID of 0 where there is none.
func (s *state) running() ([]daemon.Process, error) {
	lines, err := daemon.Find(markPrefix)
	if err != nil {
		return nil, err
	}
	running := make([]daemon.Process, len(s.Processes))
	for i, p := range s.Processes {
		for _, found := range lines {
			if p.Mark != "" && strings.HasPrefix(found.Mark, p.Mark) {
				running[i] = found
				break
			}
		}
	}
	return running, nil
}

// layOut divides the cells among processes. Each keeps the ports of the one that had its first cell.
func (s *state) layOut() {
	cells, each := s.Size.cells(), 1
	if s.Settings.Packed {
		each = len(cells)
	}
	var processes []process
	for chunk := range slices.Chunk(cells, each) {
		var p process
		if len(processes) < len(s.Processes) {
			p = s.Processes[len(processes)]
		}
		p.Cells = chunk
		processes = append(processes, p)
	}
	s.Processes = processes
}

// choosePorts gives free ports to the processes that are to start, and saves them.
func (f *folder) choosePorts(ctx context.Context, stopped []*process) (err error) {
	for _, p := range stopped {
		for _, port := range []*int{&p.LinkPort, &p.SQLPort, &p.HTTPPort} {
			if *port, err = freeport.Pick(ctx, *port); err != nil {
				return err
			}
		}
		p.Mark = strings.Join(f.firstArguments(p), " ")
	}
	return f.save()
}

func (f *folder) firstArguments(p *process) []string {
	return []string{"serve", "--secret-file", f.path(secretFile), "--listen", p.linkAddress(), "--sql-listen", p.sqlAddress()}
}

// writeCredentials makes the files from which the processes read the secret and the password.
func (f *folder) writeCredentials(password string) error {
	_, err := os.Stat(f.path(secretFile))
	if errors.Is(err, fs.ErrNotExist) {
		err = renameio.WriteFile(f.path(secretFile), []byte(cell.NewSecret()+"\n"), 0o600)
	}
	escaped := strings.NewReplacer(`\`, `\\`, `:`, `\:`).Replace(password)
	return errors.Join(err,
		renameio.WriteFile(f.path(passwordFile), []byte("*:*:*:*:"+escaped+"\n"), 0o600),
		os.MkdirAll(f.path(logsDir), 0o700))
}

// start starts a process that reaches its databases at a server's URL, which has no password.
func (f *folder) start(ctx context.Context, program string, p *process, bare server) (daemon.Ended, error) {
	args := append(f.firstArguments(p), "--http-listen", p.httpAddress())
	cmd := exec.CommandContext(context.WithoutCancel(ctx), program, append(args, f.serveFlags()...)...)
	var databases []string
	for _, at := range p.Cells {
		databases = append(databases, bare.database(databaseName(at)))
	}
	if len(f.Processes) > runtime.NumCPU() {
		// More threads would only compete for the same cores. The user's own value comes later, and wins.
		cmd.Env = []string{"GOMAXPROCS=1"}
	}
	cmd.Env = append(cmd.Env, slices.DeleteFunc(os.Environ(), f.overrides)...)
	cmd.Env = append(cmd.Env, "NARUGN_DB="+strings.Join(databases, "\n"), "PGPASSFILE="+f.path(passwordFile))
	return daemon.Start(cmd, f.logPath(p))
}

// overrides says whether a variable would change what up has settled for a process.
func (f *folder) overrides(variable string) bool {
	if strings.HasPrefix(variable, "NARUGN_") {
		return !strings.HasPrefix(variable, "NARUGN_LOG_")
	}
	// A given server may need such settings as PGSSLROOTCERT.
	return strings.HasPrefix(variable, "PGPASSWORD=") || f.Private && strings.HasPrefix(variable, "PG")
}

func (f *folder) logPath(p *process) string {
	name := fmt.Sprintf("cell_%d_%d.log", p.Cells[0].X, p.Cells[0].Y)
	if len(p.Cells) > 1 {
		name = "cells.log"
	}
	return filepath.Join(f.path(logsDir), name)
}

func (s *state) stopProcesses(ctx context.Context) error {
	running, err := s.running()
	if err != nil {
		return err
	}
	var group errgroup.Group
	for _, p := range running {
		group.Go(func() error {
			grace, cancel := context.WithTimeout(ctx, stopGrace)
			defer cancel()
			if err := p.Stop(grace, syscall.SIGTERM); err == nil || ctx.Err() != nil {
				return err
			}
			return p.Stop(ctx, syscall.SIGKILL)
		})
	}
	return group.Wait()
}

// Settings say how a grid's processes run. Zero values leave the defaults of `narugn serve`.
type Settings struct {
	Packed         bool              `json:"packed"`
	MaxConnections int               `json:"max_connections"`
	Pool           int               `json:"pool"`
	Slots          int               `json:"slots"`
	DeadAfter      time.Duration     `json:"dead_after"`
	Programs       map[string]string `json:"programs"` // by task name
}

func (s Settings) flags() []string {
	var flags []string
	if s.MaxConnections != 0 {
		flags = append(flags, "--max-connections", strconv.Itoa(s.MaxConnections))
	}
	if s.Pool != 0 {
		flags = append(flags, "--pool", strconv.Itoa(s.Pool))
	}
	if s.Slots != 0 {
		flags = append(flags, "--slots", strconv.Itoa(s.Slots))
	}
	if s.DeadAfter != 0 {
		flags = append(flags, "--dead-after", s.DeadAfter.String())
	}
	for _, name := range slices.Sorted(maps.Keys(s.Programs)) {
		flags = append(flags, "--task", name+"="+s.Programs[name])
	}
	return flags
}
