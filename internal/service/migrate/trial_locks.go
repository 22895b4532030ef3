package migrate

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/narugn/narugn/internal/postgres"
)

// lockModes are in order of strength.
var lockModes = []string{
	"AccessShareLock", "RowShareLock", "RowExclusiveLock", "ShareUpdateExclusiveLock", "ShareLock", "ShareRowExclusiveLock", "ExclusiveLock", "AccessExclusiveLock",
}

func (t *trial) noteLocks(ctx context.Context, v *visit, file string) error {
	results, err := v.query(ctx, postgres.Text(`SELECT relation, mode FROM pg_catalog.pg_locks
		WHERE pid = pg_catalog.pg_backend_pid() AND locktype = 'relation' AND relation >= 16384 AND mode <> 'AccessShareLock'`))
	if err != nil {
		return err
	}
	slices.SortFunc(results[0], func(a, b []string) int { return slices.Index(lockModes, b[1]) - slices.Index(lockModes, a[1]) })
	for _, row := range results[0] {
		if !slices.ContainsFunc(t.locks, func(held heldLock) bool {
			return held.relation == row[0] && slices.Index(lockModes, held.mode) >= slices.Index(lockModes, row[1])
		}) {
			t.locks = append(t.locks, heldLock{relation: row[0], mode: row[1], file: file})
		}
	}
	return nil
}

// nameLocks runs after the rollback, which has brought back what was dropped and taken away what nobody else could have been using.
func (t *trial) nameLocks(ctx context.Context, v *visit) error {
	relations := make([]string, len(t.locks))
	for i, held := range t.locks {
		relations[i] = held.relation
	}
	results, err := v.query(ctx, postgres.Text(`SELECT oid, oid::pg_catalog.regclass::text FROM pg_catalog.pg_class
		WHERE oid = ANY ($1) AND relkind IN ('r', 'p', 'v', 'm', 'f') ORDER BY 2`, "{"+strings.Join(relations, ",")+"}"))
	if err != nil {
		return err
	}
	for _, row := range results[0] {
		for _, held := range t.locks {
			if held.relation == row[0] {
				t.findings = append(t.findings, Finding{What: Locks, File: held.file, Text: fmt.Sprintf("%s: %s%s", row[1], held.mode, effectOf(held.mode))})
			}
		}
	}
	return nil
}

func effectOf(mode string) string {
	switch strength := slices.Index(lockModes, mode); {
	case strength == len(lockModes)-1:
		return ", which blocks reads and writes"
	case strength >= slices.Index(lockModes, "ShareLock"):
		return ", which blocks writes"
	}
	return ""
}
