package localgrid

import (
	"cmp"
	"context"
	"strconv"

	"github.com/narugn/narugn/cell"
	"github.com/narugn/narugn/internal/local/pgserver"
)

// ownConnections is how many the private server has for the user's own sessions.
const ownConnections = 200

// preparedPerCell is how many changes a cell of the private server can have prepared at once. Each takes as much shared memory as a connection.
const preparedPerCell = 8

func (f *folder) privateServer() (*pgserver.Server, error) {
	// Beside its pool, each cell has room for a session that makes a call.
	perCell := max(cell.MinConnections, cmp.Or(f.Settings.Pool, cell.DefaultPool)+1) + 1
	return pgserver.Open(pgserver.Config{
		Dir: f.path(postgresDir),
		Settings: map[string]string{
			"max_connections": strconv.Itoa(len(f.Size.cells())*perCell + ownConnections),
			// The cells use half of these. A change that finds none free keeps its transaction open instead.
			"max_prepared_transactions": strconv.Itoa(2 * len(f.Size.cells()) * min(perCell, preparedPerCell)),
		},
		Progress: f.progress,
	})
}

func (s *state) processCount() int {
	if s.Settings.Packed {
		return 1
	}
	return len(s.Size.cells())
}

// serveFlags gives the processes all that the private server has been sized for, since nothing else uses it.
func (s *state) serveFlags() []string {
	settings := s.Settings
	if s.Private && settings.MaxConnections == 0 {
		cells := len(s.Size.cells()) / s.processCount()
		settings.MaxConnections = max(cell.MinConnections+min(cells-1, 1), cells*(cmp.Or(settings.Pool, cell.DefaultPool)+1))
	}
	return settings.flags()
}

// startServer starts the private server if the grid has one, and returns the server as the processes reach it.
func (f *folder) startServer(ctx context.Context) (server, error) {
	if !f.Private {
		return parseServer(f.Server)
	}
	postgres, err := f.privateServer()
	if err != nil {
		return server{}, err
	}
	if err := postgres.Start(ctx); err != nil {
		return server{}, err
	}
	if address := postgres.URL("postgres"); address != f.Server {
		// Processes that still run have the old port.
		if err := f.stopProcesses(ctx); err != nil {
			return server{}, err
		}
		f.Server = address
	}
	return parseServer(postgres.SocketURL("postgres"))
}
