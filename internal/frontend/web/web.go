// Package web is a cell process's HTTP port: the live page, the metrics and the health checks. It only reads.
//
// The page, in the folder page, is plain files that ask for grid.json every second or so. Nothing here runs
// unless it is asked, so a process that nobody watches pays nothing.
package web

import (
	"context"
	"crypto/tls"
	"embed"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"time"

	"golang.org/x/net/netutil"
	"golang.org/x/sync/singleflight"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/pool"
)

const (
	maxConnections = 256
	maxHeaderBytes = 32 << 10

	// contentPolicy has the browser refuse anything from elsewhere, and any text that a script passes off as markup.
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)

//go:embed page
var embedded embed.FS

// Config describes the port.
type Config struct {
	// Cells returns the cells that the process has now.
	Cells func() []*Cell
	// NotReady says why the process is not serving all that it should, or is empty.
	NotReady func() string
	// Servers counts the connections to each PostgreSQL server, by its address.
	Servers func() map[string]pool.Use
	// Certificate is asked for once, when a client first speaks TLS.
	Certificate func() (*tls.Certificate, error)
	Version     string
	Logger      *slog.Logger
}

type server struct {
	Config
	// ctx bounds the crawls, which viewers share, so that one who leaves ends nothing for the others.
	ctx    context.Context
	crawls singleflight.Group
	latest pollResult
	logins logins
}

// Serve answers on a socket until ctx ends. Unless the socket is on loopback, all but the health checks need a login.
func Serve(ctx context.Context, socket net.Listener, config Config) error {
	s := newServer(ctx, config)
	port := &http.Server{
		Handler:     s.handler(isLoopback(socket.Addr().String())),
		ConnContext: noteConnection,
		ReadTimeout: 10 * time.Second, WriteTimeout: time.Minute, IdleTimeout: time.Minute, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: slog.NewLogLogger(config.Logger.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { port.Close() })()
	err := port.Serve(withOptionalTLS(netutil.LimitListener(socket, maxConnections), config.Certificate))
	if ctx.Err() != nil || errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func newServer(ctx context.Context, config Config) *server {
	return &server{Config: config, ctx: ctx, logins: newLogins()}
}

func (s *server) handler(onLoopback bool) http.Handler {
	files, _ := fs.Sub(embedded, "page") // fails only for a malformed name
	private := http.NewServeMux()
	private.Handle("GET /{$}", http.FileServerFS(files))
	private.Handle("GET /static/{file}", http.StripPrefix("/static", http.FileServerFS(files)))
	private.HandleFunc("GET /grid.json", s.serveGrid)
	private.HandleFunc("POST /ping", s.servePing)
	private.Handle("GET /metrics", s.metrics())
	guard := s.requireLogin
	if onLoopback {
		guard = requireLocalHost
	}

	all := http.NewServeMux()
	all.HandleFunc("GET /healthz", serveHealth)
	all.HandleFunc("GET /readyz", s.serveReadiness)
	all.Handle("/", guard(http.NewCrossOriginProtection().Handler(private)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		all.ServeHTTP(w, r)
	})
}

// firstCell returns the cell that speaks for the process, which is the first by place, and its map.
// Both are nil while no cell has a place.
func (s *server) firstCell() (from *Cell, view *grid.Map) {
	for _, cell := range s.Cells() {
		if m := cell.Node.Map(); m.Self != nil && (view == nil || m.Self.At.Compare(view.Self.At) < 0) {
			from, view = cell, m
		}
	}
	return from, view
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // fails only if the viewer has left
}
