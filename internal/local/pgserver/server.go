// Package pgserver runs a private PostgreSQL server in a folder. The server
// listens on loopback, asks for passwords, and outlives the process that
// started it: a later process opens the same folder to use or stop it.
package pgserver

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/narugn/narugn/internal/local/daemon"
	"github.com/narugn/narugn/internal/local/freeport"
)

// Superuser is the role that every URL of a server logs in as.
const Superuser = "postgres"

const (
	dataName  = "data"
	loginName = "login.json"
	// maxSocketPath is the longest path of a Unix socket that every system takes.
	maxSocketPath = 103
)

// Config describes a server.
type Config struct {
	// Dir holds all of the server's files. It is made if need be.
	Dir string
	// Settings are PostgreSQL's own, such as max_connections. They apply from the next start.
	Settings map[string]string
	// Progress, if set, is told before a download.
	Progress func(message string)
}

// Server is a private PostgreSQL, running or not. It is not safe to start or stop it from two places at once.
type Server struct {
	config Config
	login  login
	// mark shows in the title of each of the server's processes.
	mark string
}

// login is what a server keeps from one start to the next.
type login struct {
	Port     int    `json:"port"`
	Password string `json:"password"`
}

// Open returns the server in a folder, and starts nothing.
func Open(config Config) (*Server, error) {
	var err error
	if config.Dir, err = filepath.Abs(config.Dir); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(config.Dir, 0o700); err != nil {
		return nil, err
	}
	id, err := daemon.FolderID(config.Dir)
	if err != nil {
		return nil, err
	}
	s := &Server{config: config, mark: "narugn[" + id + "]"}
	text, err := os.ReadFile(s.loginPath())
	switch {
	case errors.Is(err, fs.ErrNotExist):
		s.login.Password = rand.Text()
	case err != nil:
		return nil, err
	default:
		if err := json.Unmarshal(text, &s.login); err != nil {
			return nil, fmt.Errorf("read %s: %w", s.loginPath(), err)
		}
	}
	return s, nil
}

// Port is the TCP port of the last start.
func (s *Server) Port() int { return s.login.Port }

// Password is the superuser's password.
func (s *Server) Password() string { return s.login.Password }

// URL is the superuser's URL of a database, with the password.
func (s *Server) URL(database string) string {
	return (&url.URL{
		Scheme: "postgres", User: url.UserPassword(Superuser, s.login.Password),
		Host: freeport.Address(s.login.Port), Path: "/" + database, RawQuery: "sslmode=disable",
	}).String()
}

// SocketURL is like URL but goes through the server's Unix socket, which is
// faster. If the folder's path cannot name a socket, it is the same as URL.
func (s *Server) SocketURL(database string) string {
	if !s.hasSocket() {
		return s.URL(database)
	}
	query := url.Values{"host": {s.homeDir()}, "port": {strconv.Itoa(s.login.Port)}}
	return (&url.URL{
		Scheme: "postgres", User: url.UserPassword(Superuser, s.login.Password),
		Path: "/" + database, RawQuery: query.Encode(),
	}).String()
}

// hasSocket says whether the socket's path is short enough, and free of what
// a list of hosts or a URL would take for something else.
func (s *Server) hasSocket() bool {
	return len(s.homeDir()+"/.s.PGSQL.65535") <= maxSocketPath && !strings.ContainsAny(s.homeDir(), `,"'\: `)
}

// DataDir is PostgreSQL's data directory.
func (s *Server) DataDir() string { return filepath.Join(s.homeDir(), dataName) }

// LogPath is the server's log file.
func (s *Server) LogPath() string { return filepath.Join(s.config.Dir, "postgres.log") }

func (s *Server) homeDir() string { return filepath.Join(s.config.Dir, "home") }

func (s *Server) loginPath() string { return filepath.Join(s.config.Dir, loginName) }

func (s *Server) saveLogin() error {
	text, err := json.Marshal(s.login)
	if err != nil {
		return err
	}
	return renameio.WriteFile(s.loginPath(), text, 0o600)
}

// Exists reports whether a server has ever been started in a folder.
func Exists(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, loginName))
	return err == nil
}
