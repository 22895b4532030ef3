// Package localgrid runs a whole grid on this machine: a private PostgreSQL, or
// databases on a given one, and the cells' processes. All that it knows is in
// one folder, so that several grids can run side by side.
package localgrid

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/local/daemon"
)

// ErrNoGrid says that a folder holds no local grid.
var ErrNoGrid = errors.New("no local grid")

// state is what a grid's folder remembers.
type state struct {
	Size     Size     `json:"size"`
	Settings Settings `json:"settings"`
	// Server is the URL of the PostgreSQL server, with the password.
	Server string `json:"server"`
	// Private says that the server is the folder's own.
	Private bool `json:"private"`
	// FirstOID is the OID of the first cell's database, and the others follow.
	// They tell the databases made here from later ones of the same names.
	FirstOID uint32 `json:"first_oid"`
	// PlacedOn is the server's address as the cells have it. It is empty until the databases are cells.
	PlacedOn  string    `json:"placed_on"`
	Processes []process `json:"processes"`

	FolderID   string `json:"folder_id"`
	MadeFolder bool   `json:"made_folder"`

	copied bool // the folder is not the one that the state was written in
}

func readState(dir string) (*state, error) {
	path := filepath.Join(dir, stateFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w in %s", ErrNoGrid, dir)
	}
	if err != nil {
		return nil, err
	}
	s := new(state)
	if err := errors.Join(json.Unmarshal(text, s), s.Size.check()); err != nil {
		return nil, fmt.Errorf("%s is damaged, or is not Narugn's: %w", path, err)
	}
	id, err := daemon.FolderID(dir)
	if err != nil {
		return nil, err
	}
	if s.FolderID != id {
		// This is a copy, and the processes are the original's.
		s.FolderID, s.Processes, s.copied = id, nil, true
	}
	return s, nil
}

func (s *state) write(dir string) error {
	text, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, stateFile), text, 0o600)
}

// Grid tells how to reach a local grid.
type Grid struct {
	Cells []Cell `json:"cells"` // by x, then y
}

// Cell tells how to reach one cell. The URLs are an admin's, with the password.
type Cell struct {
	X       int32  `json:"x"`
	Y       int32  `json:"y"`
	URL     string `json:"url"`
	GridURL string `json:"grid_url"`
	PID     int    `json:"pid"` // 0 when the process is not running

	GridAddress string `json:"-"`
	PageURL     string `json:"-"`
}

// Open describes the grid in a folder, or returns ErrNoGrid.
func Open(dir string) (*Grid, error) {
	s, err := readState(dir)
	if err != nil {
		return nil, err
	}
	if len(s.Processes) == 0 {
		return nil, fmt.Errorf("the grid in %s has not been started; run 'narugn up'", dir)
	}
	return s.describe()
}

func (s *state) describe() (*Grid, error) {
	server, err := parseServer(s.Server)
	if err != nil {
		return nil, err
	}
	running, err := s.running()
	if err != nil {
		return nil, err
	}
	g := new(Grid)
	for i, p := range s.Processes {
		for _, at := range p.Cells {
			g.Cells = append(g.Cells, Cell{
				X: at.X, Y: at.Y, PID: running[i].PID,
				URL: server.database(databaseName(at)), GridURL: server.through(p.sqlAddress(), databaseName(at)),
				GridAddress: p.sqlAddress(), PageURL: "http://" + p.httpAddress(),
			})
		}
	}
	return g, nil
}

// At returns the cell at some coordinates.
func (g *Grid) At(at grid.Coord) (Cell, error) {
	for _, cell := range g.Cells {
		if cell.X == at.X && cell.Y == at.Y {
			return cell, nil
		}
	}
	last := g.Cells[len(g.Cells)-1]
	return Cell{}, fmt.Errorf("the local grid has no cell %v: its cells are (1,1) to (%d,%d)", at, last.X, last.Y)
}

// Default returns the first cell whose process is running, or else the first.
func (g *Grid) Default() Cell {
	for _, cell := range g.Cells {
		if cell.PID != 0 {
			return cell
		}
	}
	return g.Cells[0]
}

// CellURL returns the URL of the default cell of the grid in a folder, or ErrNoGrid.
func CellURL(dir string) (string, error) {
	g, err := Open(dir)
	if err != nil {
		return "", err
	}
	return g.Default().URL, nil
}
