package web

import (
	"fmt"
	"net/http"

	"github.com/narugn/narugn/grid"
)

// serveHealth looks at nothing else, since restarting the process would not bring a database back.
func serveHealth(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") }

// serveReadiness needs no login, so it names no cell and quotes no error.
func (s *server) serveReadiness(w http.ResponseWriter, _ *http.Request) {
	if why := s.notReady(); why != "" {
		http.Error(w, "not ready: "+why, http.StatusServiceUnavailable)
		return
	}
	fmt.Fprintln(w, "ready")
}

func (s *server) notReady() string {
	cells := s.Cells()
	switch why := s.NotReady(); {
	case why != "":
		return why
	case len(cells) == 0:
		return "the process has no database"
	}
	for _, cell := range cells {
		m := cell.Node.Map()
		if m.Self == nil {
			return `a database has no place in a grid; give it one with "narugn configure"`
		}
		if state, _ := m.State(m.Self); state != grid.StateUp && !m.Self.Joining {
			return fmt.Sprintf(`a cell is %s; "narugn status" says why`, state)
		}
	}
	return ""
}
