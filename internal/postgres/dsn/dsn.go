// Package dsn reads PostgreSQL connection strings without ever repeating them,
// since they may hold a password.
package dsn

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
)

// ErrMalformed stands in for the driver's error, which quotes the connection
// string and can only guess where the password is in a malformed one.
var ErrMalformed = errors.New("the connection string is not valid: " +
	"write postgres://user:password@host:port/database, with special characters percent-encoded " +
	"(% as %25, @ as %40, / as %2F, a space as %20), or libpq's keyword=value form")

// Parse reads a URL or a keyword/value string. What it leaves out comes from the service
// file, libpq's PG* variables and the password file. Each keyword of libpq takes effect or is
// refused by name. Any other keyword is a setting for the server.
func Parse(connString string) (*pgx.ConnConfig, error) {
	config, err := parseByDriver(connString)
	if err != nil {
		return nil, err
	}
	left := takeKeywords(config)
	// The driver has put its default in the place of a host that hostaddr was to stand for.
	if left["hostaddr"] != "" && onSocket(config.Host) {
		if config, err = parseByDriver(withHost(connString, left["hostaddr"])); err != nil {
			return nil, err
		}
		left = takeKeywords(config)
	}
	if err := left.apply(config); err != nil {
		return nil, err
	}
	return config, nil
}

func parseByDriver(connString string) (*pgx.ConnConfig, error) {
	if !wellFormed(connString) {
		return nil, ErrMalformed
	}
	config, err := pgx.ParseConfig(connString)
	if parseErr, ok := errors.AsType[*pgconn.ParseConfigError](err); ok {
		// The password is where it belongs, so only the copy of the whole string could show it.
		parseErr.ConnString = "…"
		return nil, fmt.Errorf("the connection string, or a PG* variable, is not valid: %w", parseErr)
	}
	if err != nil {
		return nil, ErrMalformed
	}
	for keyword := range config.RuntimeParams {
		if isPieceOfURL(keyword) {
			return nil, ErrMalformed
		}
	}
	return config, nil
}

// isPieceOfURL catches a URL with another scheme and a query, which passes for
// keyword=value. The server would quote the "keyword" back.
func isPieceOfURL(keyword string) bool { return strings.ContainsAny(keyword, ":/@") }

// wellFormed checks the syntax alone.
func wellFormed(connString string) bool {
	if strings.TrimSpace(connString) == "" {
		return true
	}
	if keyword, _, _ := strings.Cut(connString, "="); !isURL(connString) && isPieceOfURL(keyword) {
		return false
	}
	// With no keyword allowed, the driver stops straight after the syntax. Only an error in that has a cause.
	_, err := pgconn.ParseConfigWithOptions(connString, pgconn.ParseConfigOptions{ConnStringAllowedKeys: []string{}})
	return errors.Unwrap(err) == nil && !splitsPassword(connString)
}

func isURL(connString string) bool {
	return strings.HasPrefix(connString, "postgres://") || strings.HasPrefix(connString, "postgresql://")
}

// withHost gives a host to a connection string that has none.
func withHost(connString, host string) string {
	switch {
	case !isURL(connString):
		return "host=" + quote(host) + " " + connString
	case strings.Contains(connString, "?"):
		return strings.Replace(connString, "?", "?host="+url.QueryEscape(host)+"&", 1)
	default:
		return connString + "?host=" + url.QueryEscape(host)
	}
}

// splitsPassword reports a URL whose password holds a bare @ or /. It parses,
// but a piece of the password becomes the host or the database, and connection
// errors show those.
func splitsPassword(connString string) bool {
	if !isURL(connString) {
		return false
	}
	_, rest, _ := strings.Cut(connString, "://")
	rest, _, _ = strings.Cut(rest, "?")
	at := strings.LastIndex(rest, "@")
	return at >= 0 && strings.ContainsAny(rest[:at], "@/")
}

// Server returns a connection string with only a server's host and port, which
// is safe to share.
func Server(config *pgx.ConnConfig) string {
	return fmt.Sprintf("host=%s port=%d", quote(config.Host), config.Port)
}

func quote(value string) string {
	if !strings.ContainsAny(value, ` '\`) {
		return value
	}
	return "'" + strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(value) + "'"
}
