// Package caller says who makes a call, and with which settings.
//
// Every way in builds its [Caller] with [New]. The part that travels to the cells is a [Session],
// which each cell checks again, since a job's can come from a row that a user wrote.
package caller

import (
	"strings"
	"time"
	"unicode"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/grid/commit"
)

// Narugn's own settings.
const (
	TargetSetting   = "narugn.target"
	PartialSetting  = "narugn.partial"
	ForwardSetting  = "narugn.forward"
	ProgressSetting = "narugn.progress"
)

// Rights says what a caller may do. The zero value is the least.
type Rights uint8

// The rights of the roles narugn_user and narugn_admin.
const (
	User Rights = iota
	Admin
)

// Identity is who a caller is, as the calling cell's database has vouched for.
type Identity struct {
	Rights Rights
	// Role is the caller's name. A user's work runs as the role of that name on each cell, and an admin's as the cell's owner.
	Role string
}

// Controls reports whether it may see and steer the work of another.
func (id Identity) Controls(other Identity) bool { return id.Rights == Admin || id == other }

// Login is the same for the callers whose work runs as the same role.
func (id Identity) Login() Identity {
	if id.Rights == Admin {
		return Identity{Rights: Admin}
	}
	return id
}

// Activity returns the application_name under which pg_stat_activity shows some work of the caller's.
func (id Identity) Activity(work string) string {
	if id.Role == "" {
		return work
	}
	// PostgreSQL would cut a longer name with a notice, and replace what is not printable ASCII.
	const longest = 63
	name := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, work+" by "+id.Role)
	return name[:min(len(name), longest)]
}

// Session is what a cell needs to run SQL for a caller.
type Session struct {
	Identity
	Settings Settings
}

// Caller is who makes a call, and how.
type Caller struct {
	Session
	// Target is for a call that gives none.
	Target grid.Target
	// Partial goes ahead without the cells that are missing.
	Partial bool
	// Progress asks for a notice as each cell of a long call ends.
	Progress bool

	// Streams lets rows flow at once. A cell that is lost after its first rows then fails even a partial call.
	Streams bool
	// Began is when the call began, by the clock of the caller's database.
	Began time.Time
	// PID is the backend that waits for the call in the calling cell's database, if one does.
	PID uint32
	// Confirm asks whether the caller still wants a change that commits by itself. It is the last thing before the commit.
	Confirm func(commit.ID) error
	// Change is the caller's transaction on the grid, if it has one. Its calls run inside that.
	Change *commit.Change
}

// Value is one setting of a caller's session.
type Value struct {
	Text string
	// Chosen says that the session or its role has set it, even if only to its default.
	Chosen bool
}

// New reads a caller from its session's settings, by lower-case name.
// Those that matter are [Names], and the ones that narugn.forward lists.
func New(identity Identity, values map[string]Value) (c Caller, err error) {
	c.Identity, c.Settings = identity, make(Settings, 0, 2*len(Meaning)+4)
	if c.Partial, err = ParseSwitch(PartialSetting, values[PartialSetting].Text); err != nil {
		return c, err
	}
	if c.Progress, err = ParseSwitch(ProgressSetting, values[ProgressSetting].Text); err != nil {
		return c, err
	}
	// RESET cannot make a custom setting unknown again, only empty.
	if text := values[TargetSetting].Text; text != "" {
		if c.Target, err = grid.ParseTarget(text); err != nil {
			fault := grid.AsFault(err)
			fault.Message = TargetSetting + ": " + fault.GetMessage()
			return c, fault
		}
	}
	for _, name := range Meaning {
		if value, known := values[name]; known {
			c.Settings = append(c.Settings, name, value.Text)
		}
	}
	for _, name := range Timeouts {
		if value, known := values[name]; known && (value.Chosen || value.Text != "0") {
			c.Settings = append(c.Settings, name, value.Text)
		}
	}
	for name := range strings.FieldsFuncSeq(strings.ToLower(values[ForwardSetting].Text), func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if strings.ContainsFunc(name, func(r rune) bool {
			return r <= unicode.MaxASCII && !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("_.$", r)
		}) {
			return c, grid.Faultf(grid.CodeBadParameter, "%s lists %.80s, which is not the name of a setting", ForwardSetting, name).
				WithHint("Separate the names with commas, and put no quotes around them.")
		}
		if err := checkName(name); err != nil {
			return c, err
		}
		if value, known := values[name]; known {
			c.Settings = c.Settings.With(name, value.Text)
		}
	}
	return c, nil
}

// TargetOr returns the target that a call gives, or else the caller's own.
func (c Caller) TargetOr(given *string) (grid.Target, error) {
	if given == nil {
		return c.Target, nil
	}
	return grid.ParseTarget(*given)
}

// RequireAdmin refuses something to a member of narugn_user.
func (id Identity) RequireAdmin(what string) error {
	if id.Rights == Admin {
		return nil
	}
	return grid.Faultf(grid.CodeForbidden, "only admins may use %s", what).WithHint("An admin can allow it with GRANT narugn_admin TO the role.")
}

// ParseSwitch reads a boolean setting as PostgreSQL does. One that is not set is off.
func ParseSwitch(name, text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "on", "true", "t", "yes", "y", "1":
		return true, nil
	case "", "off", "false", "f", "no", "n", "0":
		return false, nil
	}
	return false, grid.Faultf(grid.CodeBadParameter, "%s cannot be %.40q", name, text).WithHint("Set it to on or off.")
}
