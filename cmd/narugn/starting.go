package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgerrcode"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/narugn/narugn/internal/base/backoff"
)

// startPatience is how long a set-up command gives a process that was started just before it.
const startPatience = 5 * time.Second

// awaitProcess waits while the database lacks the core or its process. It
// reports nothing: the command's own statement then says what is wrong.
func (s *session) awaitProcess(ctx context.Context) {
	patient, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for range (backoff.Policy{First: 20 * time.Millisecond, Longest: 200 * time.Millisecond}).Tries(patient) {
		_, err := s.Exec(ctx, `SELECT FROM narugn.cells`)
		if pgErr, ok := errors.AsType[*pgconn.PgError](err); !ok || pgErr.Code != pgerrcode.UndefinedTable && !lostContact(err) {
			return
		}
	}
}
