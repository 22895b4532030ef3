package cell

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"
	"time"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/link"
	"github.com/narugn/narugn/internal/postgres/database"
)

// Version is Narugn's version. A release stamps it in.
var Version string

func init() {
	if Version != "" {
		return
	}
	// "go install" cannot stamp, but records the module's version.
	Version = "dev"
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range append(build.Deps, &build.Main) {
			if module.Path == "github.com/narugn/narugn" && strings.HasPrefix(module.Version, "v") {
				Version = module.Version[1:]
			}
		}
	}
}

// The defaults of a [Config].
const (
	DefaultListen     = ":7400"
	DefaultSQLListen  = ":7432"
	DefaultHTTPListen = "127.0.0.1:7480"
	DefaultPool       = database.DefaultPool
	DefaultDeadAfter  = grid.DefaultDeadAfter
)

// MinConnections is the least that [Config.MaxConnections] can be. A process with several databases needs one more.
const MinConnections = database.MinConnections

// minDeadAfter is where ordinary scheduling delays begin to look like deaths.
const minDeadAfter = 500 * time.Millisecond

// Config describes a cell process. Zero values are the defaults, and port 0 picks a free port.
type Config struct {
	// Databases are the URLs of the databases to own, a cell each.
	Databases []string
	// Server is the URL of a PostgreSQL server, all of whose adopted databases the process owns.
	Server string
	// SecretFile holds the grid's secrets, one a line. A running process follows changes to it.
	SecretFile string

	// Listen is where neighbours connect, and Advertise the address that they are told to use.
	Listen, Advertise string
	// SQLListen is the grid port. The cells' own databases connect to it too, at SQLAdvertise
	// if the address that they see this process at will not do.
	SQLListen, SQLAdvertise string
	// TLSCertFile and TLSKeyFile are the grid port's certificate. Without them it makes its own.
	TLSCertFile, TLSKeyFile string
	// HTTPListen serves the web page and the metrics.
	HTTPListen string

	// MaxConnections is the most connections that the process holds to one PostgreSQL server, for all its cells together.
	// By default, the Narugn processes on a server share a quarter of its max_connections.
	MaxConnections int
	// Pool is the most connections that each cell has to its database.
	Pool int
	// DeadAfter is the time within which a silent neighbour or database is noticed. Give every cell the same.
	DeadAfter time.Duration

	// Confirmed are the harms that do not stop an install or an upgrade of the core.
	Confirmed []Harm

	// Slots is how many segments of jobs each cell runs at once.
	Slots int
	// Programs are the programs that jobs may run, as paths by task name.
	Programs map[string]string
	// Tasks are the Go functions that jobs may run, by task name.
	Tasks map[string]Task

	Logger *slog.Logger
}

// NewSecret returns a random secret for a grid.
func NewSecret() string { return link.NewSecret() }

// Check says why [Start] would refuse the settings, and starts nothing.
func (c Config) Check() error {
	_, err := c.withDefaults()
	return err
}

func (c Config) withDefaults() (Config, error) {
	c.Listen, c.SQLListen, c.HTTPListen = cmp.Or(c.Listen, DefaultListen), cmp.Or(c.SQLListen, DefaultSQLListen), cmp.Or(c.HTTPListen, DefaultHTTPListen)
	c.Pool, c.DeadAfter, c.Logger = cmp.Or(c.Pool, DefaultPool), cmp.Or(c.DeadAfter, DefaultDeadAfter), cmp.Or(c.Logger, slog.Default())
	switch {
	case len(c.Databases) == 0 && c.Server == "":
		return c, errors.New("there is no database to serve: give --db URL, or --pg URL for a server's adopted databases")
	case c.SecretFile == "":
		return c, errors.New("the grid's secret is missing: make one with \"narugn keygen > FILE\" and give --secret-file FILE")
	case c.Pool < 1:
		return c, fmt.Errorf("a pool of %d is too small: give --pool 1 or more", c.Pool)
	case c.MaxConnections != 0 && c.MaxConnections < MinConnections:
		return c, fmt.Errorf("a process cannot work with %d connections to a server: give --max-connections %d or more", c.MaxConnections, MinConnections)
	case c.MaxConnections == MinConnections && (c.Server != "" || len(c.Databases) > 1):
		// A change on many cells keeps the caller's own open, and needs another connection for the rest.
		return c, fmt.Errorf("a process cannot serve several databases with %d connections to their server: give --max-connections %d or more", MinConnections, MinConnections+1)
	case c.Slots < 0 || c.Slots > maxSlots:
		return c, fmt.Errorf("a cell cannot have %d slots: give --slots from 1 to %d", c.Slots, maxSlots)
	case c.DeadAfter < minDeadAfter:
		return c, fmt.Errorf("%v is too short to tell a dead cell from a busy one: give --dead-after %v or more", c.DeadAfter, minDeadAfter)
	}
	return c, nil
}
