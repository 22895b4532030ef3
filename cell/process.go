// Package cell runs cells of a Narugn grid inside a Go program, as "narugn serve" does.
//
// [Start] takes ownership of one or more PostgreSQL databases, installs or upgrades Narugn's core in
// them, links them to their neighbours, and serves the SQL API, the grid port and the web page.
// A program that embeds a cell can offer Go functions as the tasks of jobs.
package cell

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/base/rawnet"
	"github.com/narugn/narugn/internal/frontend/listener"
	"github.com/narugn/narugn/internal/frontend/sqlapi"
	"github.com/narugn/narugn/internal/link"
	"github.com/narugn/narugn/internal/service/membership"
)

// Addrs are the addresses that a process listens on.
type Addrs struct{ Link, SQL, HTTP string }

// Process is a running cell process.
type Process struct {
	config                      Config
	host                        *link.Host
	nodes                       *grid.Host
	members                     *membership.Registry
	servers                     []*server
	links, sqlPort, pages       net.Listener
	ctx                         context.Context
	stop                        context.CancelCauseFunc
	starting, running, stopping sync.WaitGroup
	done                        chan struct{}
	started                     atomic.Bool

	mu            sync.Mutex
	cells         map[string]*runningCell // by the key of their endpoints
	serversByName map[string][]string     // for each name of a database, the servers that it has been looked for on
}

var errClosed = errors.New("closed")

// Start returns once every database is served and linked to the neighbours that are running.
// ctx limits the start only; the process then runs until [Process.Close].
func Start(ctx context.Context, config Config) (*Process, error) {
	config, err := config.withDefaults()
	if err != nil {
		return nil, err
	}
	p := &Process{config: config, done: make(chan struct{}), cells: map[string]*runningCell{}, serversByName: map[string][]string{}}
	p.ctx, p.stop = context.WithCancelCause(context.Background())
	p.nodes = grid.NewHost(grid.Options{DeadAfter: config.DeadAfter, Logger: config.Logger})
	p.starting.Add(1)
	err = p.start(ctx)
	p.starting.Done()
	go p.shutDownWhenStopped()
	if err != nil {
		p.stop(err)
		<-p.done
		return nil, err
	}
	p.started.Store(true)
	addrs := p.Addrs()
	config.Logger.Info("serving", "version", Version, "cells", len(p.served()), "neighbours", addrs.Link, "sql", addrs.SQL, "http", addrs.HTTP)
	return p, nil
}

func (p *Process) start(ctx context.Context) (err error) {
	if p.host, err = link.NewHost(p.config.SecretFile, p.config.DeadAfter, p.config.Logger); err != nil {
		return err
	}
	if p.links, err = p.listen(p.config.Listen, "--listen"); err != nil {
		return err
	}
	if p.sqlPort, err = p.listen(p.config.SQLListen, "--sql-listen"); err != nil {
		return err
	}
	if p.pages, err = p.listen(p.config.HTTPListen, "--http-listen"); err != nil {
		return err
	}
	if _, _, err := net.SplitHostPort(p.advertised()); err != nil {
		return fmt.Errorf("--advertise must be host:port: %w", err)
	}
	if p.servers, err = p.serversOf(p.config); err != nil {
		return err
	}
	p.members = membership.NewRegistry(p.nodes, p.host)
	p.running.Go(func() { p.members.Run(p.ctx) })
	p.running.Go(func() { p.host.Serve(p.ctx, p.links) })
	p.running.Go(func() { p.host.Review(p.ctx) })
	if err := p.serveSQL(); err != nil {
		return err
	}
	if err := p.serveWeb(); err != nil {
		return err
	}
	// No cell joins before all have started, so that none takes a part of the map for the whole.
	cells := make([][]*runningCell, len(p.servers))
	group, starting := errgroup.WithContext(ctx)
	for i, s := range p.servers {
		group.Go(func() (err error) {
			cells[i], err = s.start(starting)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	p.nodes.KeepPlaces()
	if err := p.join(ctx, slices.Concat(cells...)...); err != nil {
		return err
	}
	for _, s := range p.servers {
		s.explain(ctx)
	}
	return nil
}

func (p *Process) listen(address, flag string) (net.Listener, error) {
	socket, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%w: stop what uses that port, or choose another with %s", err, flag)
	}
	return rawnet.Listener{Listener: socket}, nil
}

func (p *Process) serveSQL() (err error) {
	config := listener.Config{Logger: p.config.Logger, Resolve: p.resolveLogin}
	if p.config.TLSCertFile != "" || p.config.TLSKeyFile != "" {
		if config.Certificate, err = listener.LoadCertificate(p.config.TLSCertFile, p.config.TLSKeyFile); err != nil {
			return err
		}
	}
	server := listener.New(config)
	p.running.Go(func() {
		if err := server.Serve(p.sqlPort); err != nil {
			p.stop(err)
		}
	})
	p.running.Go(func() {
		<-p.ctx.Done()
		// A caller whose change is committing has yet to hear so.
		var draining sync.WaitGroup
		for _, c := range p.served() {
			draining.Go(c.services.Changes.Drain)
		}
		draining.Wait()
		server.Close()
	})
	return nil
}

func (p *Process) resolveLogin(database, user string) (listener.Login, error) {
	if user != sqlapi.User {
		return p.portLogin(database, user)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if c := p.cells[database]; c != nil {
		return c.endpoint.Login()
	}
	return listener.Login{}, grid.Faultf(grid.CodeRefused, "the process at this address does not serve the cell")
}

// Addrs returns the addresses that the process listens on.
func (p *Process) Addrs() Addrs {
	return Addrs{p.links.Addr().String(), p.sqlPort.Addr().String(), p.pages.Addr().String()}
}

// advertised is the address that neighbours are told: the one given, or else where the process listens.
func (p *Process) advertised() string {
	if p.config.Advertise != "" {
		return p.config.Advertise
	}
	name, _ := os.Hostname() // without one, an empty host means this machine
	return onHost(p.links, name)
}

// onHost returns a listener's address, with host in place of "every address".
func onHost(socket net.Listener, host string) string {
	own, port, _ := net.SplitHostPort(socket.Addr().String())
	if !net.ParseIP(own).IsUnspecified() {
		host = own
	}
	return net.JoinHostPort(host, port)
}

// served returns the cells that the process has now.
func (p *Process) served() []*runningCell {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.cells))
}

func (p *Process) add(c *runningCell) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cells[c.endpoint.Key] = c
}

func (p *Process) drop(c *runningCell) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if c.endpoint != nil {
		delete(p.cells, c.endpoint.Key)
	}
}

func (p *Process) cellOf(node *grid.Node) *runningCell {
	cells := p.served()
	if i := slices.IndexFunc(cells, func(c *runningCell) bool { return c.node == node }); i >= 0 {
		return cells[i]
	}
	return nil
}

func (p *Process) shutDownWhenStopped() {
	<-p.ctx.Done()
	for _, socket := range []net.Listener{p.links, p.sqlPort, p.pages} {
		if socket != nil {
			socket.Close()
		}
	}
	p.running.Wait()
	p.stopping.Wait()
	p.nodes.FinishRelaying()
	p.nodes.Close()
	for _, c := range p.served() {
		c.services.Changes.Close()
	}
	for _, s := range p.servers {
		if s.Server != nil {
			s.Close()
		}
	}
	close(p.done)
}

// Wait blocks until the process has stopped, and returns why, unless it was closed or has no database left.
func (p *Process) Wait() error {
	<-p.done
	if err := context.Cause(p.ctx); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}

// Close stops the process cleanly: work under way is cancelled and rolled back, except that segments of jobs
// have two seconds to finish before they are handed back.
func (p *Process) Close() error {
	p.stop(errClosed)
	return p.Wait()
}
