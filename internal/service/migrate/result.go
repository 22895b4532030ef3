package migrate

import (
	"fmt"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/logic"
)

// Outcome is how a cell stands in a rollout, or in a status.
type Outcome string

// The outcomes.
const (
	// Queued is owed a version, and has not begun. In a status, it has not applied all of the folder.
	Queued  Outcome = "pending"
	Running Outcome = "running"
	// Waiting has met a lock, and tries again.
	Waiting Outcome = "waiting"
	// Unreachable is down.
	Unreachable Outcome = "unreachable"
	OK          Outcome = "ok"
	Failed      Outcome = "failed"
	// Skipped is left as it is, because its rollout has ended.
	Skipped Outcome = "skipped"
	Removed Outcome = "removed"
)

// Result is what a cell says of its database.
type Result struct {
	Outcome Outcome `json:"outcome"`
	// Version is empty if it is not known.
	Version string `json:"version,omitempty"`
	Applied int    `json:"applied,omitempty"` // migrations, in either direction
	// Wrote says that something has committed, if only a part of a file.
	Wrote   bool     `json:"wrote,omitempty"`
	Problem *Problem `json:"problem,omitempty"`
}

// Cell is one cell's result.
type Cell struct {
	At       grid.Coord `json:"at"`
	Database string     `json:"database"`
	Result
}

// Problem is why a cell has not reached a version. As an error, it is one that trying again does not mend.
type Problem struct {
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Code    string `json:"code,omitempty"` // a SQLSTATE
	Message string `json:"message"`
	Detail  string `json:"detail,omitempty"`
	Hint    string `json:"hint,omitempty"`
	// Refused says that it was found before any statement ran.
	Refused bool `json:"refused,omitempty"`
}

func (p *Problem) Error() string {
	if p.File == "" {
		return p.Message
	}
	return fmt.Sprintf("%v: %s", logic.Position{File: p.File, Line: p.Line}, p.Message)
}

// refusal is a problem that is found before the database has changed.
func refusal(file, hint, format string, args ...any) *Problem {
	return &Problem{File: file, Code: grid.CodeNotReady, Message: fmt.Sprintf(format, args...), Hint: hint, Refused: true}
}

func problemOf(fault *grid.Fault) *Problem {
	return &Problem{Code: fault.GetCode(), Message: fault.GetMessage(), Detail: fault.GetDetail(), Hint: fault.GetHint()}
}
