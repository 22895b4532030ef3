package localgrid

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/narugn/narugn/internal/postgres/dsn"
	"github.com/narugn/narugn/internal/postgres/install"
)

// server is the URL of a PostgreSQL server, with a user and any password.
type server struct{ url url.URL }

var errNotURL = errors.New("--pg takes a URL such as postgres://user:password@host:5432/postgres, " +
	"with special characters percent-encoded")

func parseServer(text string) (server, error) {
	u, err := url.Parse(strings.TrimSpace(text))
	if err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" {
		return server{}, errNotURL // The parser's own error quotes the password.
	}
	return server{*u}, nil
}

// resolveServer writes into a URL what it leaves to the PG* variables and the
// password file, so that it names the same server for every later command.
func resolveServer(text string) (server, error) {
	s, err := parseServer(text)
	if err != nil {
		return server{}, err
	}
	config, err := dsn.Parse(s.url.String())
	if err != nil {
		return server{}, err
	}
	if config.Password == "" {
		s.url.User = url.User(config.User)
	} else {
		s.url.User = url.UserPassword(config.User, config.Password)
	}
	if config.Database != "" {
		s.url.Path, s.url.RawPath = "/"+config.Database, ""
	} else {
		s.url.Path = "/postgres"
	}
	query, port := s.url.Query(), strconv.Itoa(int(config.Port))
	for _, name := range []string{"user", "password", "dbname", "host", "port"} {
		query.Del(name)
	}
	host := config.Host
	if config.TLSConfig != nil && config.TLSConfig.ServerName != "" {
		host = config.TLSConfig.ServerName // With hostaddr, the name that the certificate must have is not the host that is dialled.
	}
	if s.url.Host = net.JoinHostPort(host, port); strings.HasPrefix(config.Host, "/") {
		s.url.Host = ""
		query.Set("host", config.Host)
		query.Set("port", port)
	}
	// libpq does not take + for a space.
	s.url.RawQuery = strings.ReplaceAll(query.Encode(), "+", "%20")
	return s, nil
}

func (s server) String() string { return s.url.String() }

// database is the URL of one of the server's databases.
func (s server) database(name string) string {
	s.url.Path, s.url.RawPath = "/"+name, ""
	return s.url.String()
}

// through is the URL of a database by way of a grid port. That is on loopback, where TLS would only slow the rows.
func (s server) through(address, name string) string {
	s.url.Host, s.url.RawQuery = address, "sslmode=disable"
	return s.database(name)
}

// split separates the password from the rest.
func (s server) split() (bare server, password string) {
	password, _ = s.url.User.Password()
	s.url.User = url.User(s.url.User.Username())
	return s, password
}

// place tells one server from another, and holds no secret.
func (s server) place() string {
	query := s.url.Query()
	if s.url.Host == "" {
		return query.Get("host") + ":" + query.Get("port")
	}
	return s.url.Host
}

func connect(ctx context.Context, databaseURL string) (*pgx.Conn, error) {
	config, err := dsn.Parse(databaseURL)
	if err != nil {
		return nil, err
	}
	conn, err := install.Session(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("reach PostgreSQL: %w", err)
	}
	return conn, nil
}
