package settings_test

import (
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/caller"
	"github.com/narugn/narugn/internal/test/testgrid"
)

// theCells are the settings of PostgreSQL 15 to 18 that each cell keeps as it has them, by the reason why.
var theCells = map[string]string{
	"they choose a plan, and every plan gives the same answer": `
		enable_* geqo* jit* cpu_*_cost *_page_cost parallel_* min_parallel_* max_parallel_* effective_* *_collapse_limit constraint_exclusion
		cursor_tuple_fraction default_statistics_target plan_cache_mode recursive_worktable_factor synchronize_seqscans
		force_parallel_mode debug_parallel_query optimize_bounded_sort`,
	"they share out the server's memory, disks and time": `
		*work_mem hash_mem_multiplier temp_buffers temp_file_limit max_stack_depth maintenance_io_concurrency io_combine_limit
		backend_flush_after gin_pending_list_limit vacuum_* file_copy_method deadlock_timeout`,
	"they say where and how safely the server stores": `
		default_tablespace temp_tablespaces default_table_access_method default_toast_compression synchronous_commit commit_delay
		commit_siblings wal_* password_encryption scram_iterations createrole_self_grant`,
	"they are its logs, messages and statistics": `
		log_* debug_* trace_* track_* backtrace_functions compute_query_id stats_fetch_consistency update_process_title lc_messages
		md5_password_warnings icu_validation_level`,
	"they guard the database, and its application relies on them": `
		default_transaction_* transaction_timeout idle_*_timeout tcp_* lo_compat_privileges restrict_nonsystem_relation_kind composite_type_mismatch`,
	"only a superuser may change them, and a cell's owner need not be one": `
		session_replication_role event_triggers allow_* ignore_* zero_damaged_pages post_auth_delay`,
	"they name the cell's own schemas and files": `
		search_path *_libraries dynamic_library_path extension_control_path extension_destdir`,
	"they belong to an extension, which a cell need not have": `*.*`,
}

func isTheCells(name string) bool {
	return slices.ContainsFunc(strings.Fields(strings.Join(slices.Collect(maps.Values(theCells)), " ")), func(pattern string) bool {
		matches, _ := path.Match(pattern, name) // the patterns have only stars
		return matches
	})
}

func TestEverySettingIsDecidedOnce(t *testing.T) {
	names := testgrid.Postgres(t).Database("postgres").Rows(t, `SELECT lower(name) FROM pg_settings WHERE context IN ('user', 'superuser', 'backend', 'superuser-backend')`)
	require.Greater(t, len(names), 150)
	for _, name := range append(names, "role", "session_authorization") { // which pg_settings hides
		var kinds []string
		for kind, is := range map[string]bool{
			"the caller's": slices.Contains(caller.Meaning, name) || slices.Contains(caller.Timeouts, name),
			"pinned":       caller.Settings{name, ""}.Check() != nil,
			"the cell's":   isTheCells(name),
		} {
			if is {
				kinds = append(kinds, kind)
			}
		}
		assert.Len(t, kinds, 1, name)
	}
	assert.Subset(t, names, caller.Meaning)
	assert.ElementsMatch(t, caller.Meaning, slices.Collect(maps.Keys(callersChoices)), "the property test draws each of the caller's settings")
}

func TestPinnedSettingsCannotBeForwarded(t *testing.T) {
	g := pair(t)
	for _, list := range []string{"session_authorization", "ROLE", "work_mem, Session_Authorization", "client_encoding", "transaction_read_only", "narugn.inside"} {
		for way, compute := range everyWay {
			assert.Equal(t, "SQLSTATE 22023", compute(t, g.Cell(1, 1), g.Cell(2, 1), "SET narugn.forward = '"+list+"'", "current_user"), "%s by %s", list, way)
		}
	}
}

// A user can store any settings in a job's row, so the cell that runs it has to check them.
func TestAJobsStoredSettingsCannotChangeItsRole(t *testing.T) {
	home := pair(t).Cell(1, 1)
	home.Exec(t, `CREATE ROLE submitter LOGIN PASSWORD 'secret' IN ROLE narugn_user`)
	a := home.As(t, "submitter", "secret").Caller(t)
	for settings, want := range map[string]string{
		`{"work_mem": "5MB"}`:                   "",
		`{"role": "narugn_user"}`:               "SQLSTATE 22023",
		`{"Session_Authorization": "postgres"}`: "SQLSTATE 22023",
		`{"narugn.inside": "off"}`:              "SQLSTATE 22023",
	} {
		id := a.Row(`SELECT (narugn._job_add(jsonb_populate_record(NULL::narugn.job, jsonb_build_object('settings', $1::text::jsonb) ||
			'{"kind": "range", "task": "value", "is_logic": true, "lo": 1, "hi": 1, "payload": ["SELECT current_user::text"],
			  "min_cells": 1, "attempts": 1, "pause": "0"}'), NULL))[1], narugn._wake('jobs')`, settings)[:36]
		assert.Equal(t, want, ask(t, a.Conn, `SELECT job_wait($1)`, id), settings)
	}
}

func TestOneAdminsRoleNeverReachesAnothersWork(t *testing.T) {
	home := pair(t).Cell(1, 1)
	home.Exec(t, `CREATE ROLE clerk LOGIN PASSWORD 'secret' IN ROLE narugn_admin`)
	home.Exec(t, `SELECT exec($$CREATE TABLE guarded AS SELECT generate_series(1, 4) AS n; GRANT SELECT ON guarded TO clerk;
		ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE POLICY even ON guarded USING (n % 2 = 0)$$)`)
	port := testgrid.Connect(t, (&testgrid.Database{URL: home.GridURL()}).As(t, "clerk", "secret").URL)
	assert.Equal(t, "SQLSTATE 22023", ask(t, port, `SET narugn.forward = 'session_authorization'`))
	assert.Len(t, testgrid.Rows(t, port, `TABLE guarded`), 8)
	assert.Equal(t, "8", home.Caller(t).Row(`SELECT count(*) FROM query_json('TABLE guarded')`))
}
