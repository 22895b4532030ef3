package door

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/service/calls"
)

// Request is what a SQL function asks.
type Request struct {
	// Caller has the session's rights and settings.
	Caller calls.Caller

	op            string
	args          json.RawMessage
	intervalStyle string
	session       *session
}

// Decode reads the request's arguments.
func (r *Request) Decode(args any) error {
	if r.args == nil {
		return nil
	}
	if err := json.Unmarshal(r.args, args); err != nil {
		return grid.Faultf(grid.CodeBadParameter, "bad arguments for %s: %v", r.op, err).WithHint("An array of parameters has one dimension.")
	}
	return nil
}

// Remember makes the outcomes of a call that has returned the session's last_call().
func (r *Request) Remember(reports []grid.Report) { r.session.lastCall.Store(&reports) }

// unforwardable are the settings that exact values and Narugn's own work depend on, or that are sent anyway.
var unforwardable = []string{
	"client_encoding", "datestyle", "intervalstyle", "extra_float_digits", "bytea_output", "lock_timeout", "application_name",
	"standard_conforming_strings", "array_nulls", "client_connection_check_interval", "role", "session_authorization",
}

func parseRequest(text string) (*Request, error) {
	r := &Request{}
	var partial, timeZone, dateStyle, lockTimeout string
	var forwarded map[string]string
	fields := [...]any{&r.op, &r.args, &r.Caller.Began, &partial, &timeZone, &dateStyle, &r.intervalStyle, &lockTimeout, &forwarded}
	if err := json.Unmarshal([]byte(text), &fields); err != nil {
		return nil, grid.Faultf(grid.CodeProtocol, "the request is malformed: %v", err)
	}
	var valid bool
	if r.Caller.Partial, valid = ParseSwitch(partial); !valid {
		return nil, grid.Faultf(grid.CodeBadParameter, "narugn.partial is %q", partial).WithHint("Set it to on or off.")
	}
	settings := []string{"TimeZone", timeZone}
	// Dates print as ISO, which is exact, but are read in the caller's order, as its own text has them.
	if _, order, _ := strings.Cut(dateStyle, ", "); order != "MDY" {
		settings = append(settings, "DateStyle", "ISO, "+order)
	}
	if r.intervalStyle != "postgres" {
		settings = append(settings, "IntervalStyle", r.intervalStyle)
	}
	if lockTimeout != "0" {
		settings = append(settings, "lock_timeout", lockTimeout)
	}
	for _, name := range slices.Sorted(maps.Keys(forwarded)) {
		if lower := strings.ToLower(name); slices.Contains(unforwardable, lower) || strings.HasPrefix(lower, "narugn.") {
			return nil, grid.Faultf(grid.CodeBadParameter, "narugn.forward lists %s, which Narugn sets itself", name).WithHint("Take it off the list.")
		}
		settings = append(settings, name, forwarded[name])
	}
	r.Caller.Settings = settings
	return r, nil
}

// ParseSwitch reads a boolean setting as PostgreSQL does. One that is not set is off.
func ParseSwitch(text string) (on, valid bool) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "on", "true", "t", "yes", "y", "1":
		return true, true
	case "", "off", "false", "f", "no", "n", "0":
		return false, true
	}
	return false, false
}
