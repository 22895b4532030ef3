package cell

import (
	"context"
	"crypto/tls"

	"github.com/narugn/narugn/internal/frontend/listener"
	"github.com/narugn/narugn/internal/frontend/web"
	"github.com/narugn/narugn/internal/postgres/pool"
)

// checkLogin accepts whom the grid port would.
func (c *runningCell) checkLogin(ctx context.Context, role, password string) error {
	return c.portLogin(role).Check(ctx, password)
}

func (p *Process) serveWeb() error {
	config := web.Config{Cells: p.webCells, NotReady: p.notReady, Servers: p.serverUse, Certificate: p.webCertificate, Version: Version, Logger: p.config.Logger}
	p.running.Go(func() {
		if err := web.Serve(p.ctx, p.pages, config); err != nil {
			p.stop(err)
		}
	})
	return nil
}

func (p *Process) serverUse() map[string]pool.Use {
	use := map[string]pool.Use{}
	if p.started.Load() {
		for _, s := range p.servers {
			use[s.address] = s.Use()
		}
	}
	return use
}

func (p *Process) notReady() string {
	if !p.started.Load() {
		return "the process is starting"
	}
	for _, s := range p.servers {
		if why := s.notReady(); why != "" {
			return why
		}
	}
	return ""
}

func (p *Process) webCells() (cells []*web.Cell) {
	for _, c := range p.served() {
		if c.ready.Load() {
			cells = append(cells, c.page)
		}
	}
	return cells
}

func (p *Process) webCertificate() (*tls.Certificate, error) {
	if p.config.TLSCertFile == "" {
		return listener.SelfSigned()
	}
	return listener.LoadCertificate(p.config.TLSCertFile, p.config.TLSKeyFile)
}
