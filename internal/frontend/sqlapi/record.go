package sqlapi

import (
	"cmp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/narugn/narugn/internal/service/jobs"
)

// describe writes a request for the record, as a call of its function.
func describe(name string, args any) string {
	var values []string
	switch a := args.(type) {
	case configurationArgs: // less its connection strings
		values = slices.DeleteFunc([]string{a.Name, string(bytesOf(a.At)), a.Polygon, a.Address, a.Key, string(bytesOf(a.Value))}, func(v string) bool { return v == "" })
	case jobs.Ref:
		values = []string{a.ID.String()}
	case jobs.Refs:
		const most = 100 // the record has no room for more
		ids := slices.Concat(a.Seen, a.Others)
		values = uuid.UUIDs(ids[:min(len(ids), most)]).Strings()
	case changeArgs:
		name, values = map[bool]string{true: "finish_change", false: "abandon_change"}[a.Finish], []string{string(bytesOf(a.Change))}
	case *string:
		values = []string{cmp.Or(string(bytesOf(a)), "for ever")}
	}
	for i, value := range values {
		values[i] = "'" + strings.ReplaceAll(value, "'", "''") + "'"
	}
	return strings.TrimSuffix(name, "_many") + "(" + strings.Join(values, ", ") + ")"
}
