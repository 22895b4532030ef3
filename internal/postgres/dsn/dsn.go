// Package dsn reads PostgreSQL connection strings without ever repeating them,
// since they may hold a password.
package dsn

import (
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
)

// ErrMalformed stands in for the driver's error, which quotes the connection
// string and can only guess where the password is in a malformed one.
var ErrMalformed = errors.New("the connection string is not valid, or names a file that cannot be read: " +
	"write postgres://user:password@host:port/database, with special characters percent-encoded " +
	"(% as %25, @ as %40, / as %2F, a space as %20), or libpq's keyword=value form")

// Parse reads a URL or a keyword/value string. What it leaves out comes from
// libpq's PG* variables and the password file.
func Parse(connString string) (*pgx.ConnConfig, error) {
	config, err := pgx.ParseConfig(connString)
	if err != nil || splitsPassword(connString) {
		return nil, ErrMalformed
	}
	// A URL with another scheme and a query passes for keyword=value, and the
	// server would quote the "keyword" back.
	for keyword := range config.RuntimeParams {
		if strings.ContainsAny(keyword, ":/@") {
			return nil, ErrMalformed
		}
	}
	return config, nil
}

// splitsPassword reports a URL whose password holds a bare @ or /. It parses,
// but a piece of the password becomes the host or the database, and connection
// errors show those.
func splitsPassword(connString string) bool {
	scheme, rest, _ := strings.Cut(connString, "://")
	if scheme != "postgres" && scheme != "postgresql" {
		return false
	}
	rest, _, _ = strings.Cut(rest, "?")
	at := strings.LastIndex(rest, "@")
	return at >= 0 && strings.ContainsAny(rest[:at], "@/")
}

// Server returns a connection string with only a server's host and port, which
// is safe to share.
func Server(config *pgx.ConnConfig) string {
	host := config.Host
	if strings.ContainsAny(host, ` '\`) {
		host = "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(host) + "'"
	}
	return fmt.Sprintf("host=%s port=%d", host, config.Port)
}
