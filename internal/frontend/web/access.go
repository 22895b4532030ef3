package web

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/caller"
)

const (
	// recheckAfter is how long a changed password or a REVOKE can go unnoticed.
	recheckAfter = time.Minute
	// outageGrace is how long a login outlasts the database that accepted it, which is when the page is most needed.
	outageGrace = 24 * time.Hour
	// loginPatience bounds the wait for a turn and for the database.
	loginPatience = 5 * time.Second
	loginsKept    = 256
)

// isLoopback reports whether a host, with or without a port, can only be this machine.
func isLoopback(hostPort string) bool {
	host := (&url.URL{Host: hostPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return err == nil && address.Unmap().IsLoopback() || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}

// requireLocalHost keeps out a web site that points its own name at this machine.
func requireLocalHost(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isLoopback(r.Host) {
			http.Error(w, "This port answers only to localhost or a loopback address. To serve other names, "+
				"with a login, give --http-listen another address.", http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	})
}

func (s *server) requireLogin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isEncrypted(r) && !isLoopback(r.RemoteAddr) {
			// Before the browser asks for a password, which it would send in the clear.
			http.Redirect(w, r, "https://"+r.Host+r.URL.RequestURI(), http.StatusTemporaryRedirect)
			return
		}
		role, password, _ := r.BasicAuth()
		switch s.logIn(r.Context(), role, password) {
		case accepted:
			next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), viewerKey{}, role)))
		case refused:
			w.Header().Set("WWW-Authenticate", `Basic realm="Narugn", charset="UTF-8"`)
			http.Error(w, "Log in with a role and password of the cell's database. The role must be a member of narugn_user or narugn_admin.", http.StatusUnauthorized)
		case undecided:
			http.Error(w, "The cell's database cannot check the login now. Try again, or use another cell's page.", http.StatusServiceUnavailable)
		}
	})
}

type viewerKey struct{}

// viewer returns who has logged in to make a request. On loopback nobody does, and all is shown.
func viewer(r *http.Request, from *Cell) caller.Identity {
	role, loggedIn := r.Context().Value(viewerKey{}).(string)
	if !loggedIn {
		return caller.Identity{Rights: caller.Admin}
	}
	ctx, cancel := context.WithTimeout(r.Context(), pollWait)
	defer cancel()
	rights, _ := from.Rights(ctx, role) // after an error they are the least
	return caller.Identity{Rights: rights, Role: role}
}

type loginResult int

const (
	refused loginResult = iota
	accepted
	undecided
)

// logins remembers when each role and password was accepted, since every request brings them again.
type logins struct {
	key      []byte
	accepted *lru.Cache[string, time.Time]
	// turn lets one check at a time use the database, so that guessing cannot fill its pool.
	turn chan struct{}
}

func newLogins() logins {
	cache, _ := lru.New[string, time.Time](loginsKept) // fails only for a size below 1
	return logins{key: []byte(rand.Text()), accepted: cache, turn: make(chan struct{}, 1)}
}

func (l logins) digest(role, password string) string {
	mac := hmac.New(sha256.New, l.key)
	mac.Write([]byte(role + "\x00" + password))
	return string(mac.Sum(nil))
}

func (s *server) logIn(ctx context.Context, role, password string) loginResult {
	// To PostgreSQL a zero byte ends the name and starts another setting.
	if role == "" || password == "" || strings.ContainsRune(role+password, 0) || !utf8.ValidString(role) {
		return refused
	}
	digest := s.logins.digest(role, password)
	checked, _ := s.logins.accepted.Get(digest)
	if time.Since(checked) < recheckAfter {
		return accepted
	}
	v := s.askDatabase(ctx, role, password)
	switch {
	case v == accepted:
		s.logins.accepted.Add(digest, time.Now())
	case v == refused:
		s.logins.accepted.Remove(digest)
	case time.Since(checked) < outageGrace:
		return accepted
	}
	return v
}

func (s *server) askDatabase(ctx context.Context, role, password string) loginResult {
	cell, m := s.firstCell()
	if cells := s.Cells(); cell == nil && len(cells) > 0 {
		cell = cells[0]
	} else if cell == nil || m.Self.Problem != "" {
		return undecided
	}
	ctx, cancel := context.WithTimeout(ctx, loginPatience)
	defer cancel()
	select {
	case s.logins.turn <- struct{}{}:
		defer func() { <-s.logins.turn }()
	case <-ctx.Done():
		return undecided
	}
	err := cell.LogIn(ctx, role, password)
	if err == nil {
		return accepted
	}
	s.Logger.Info("web login refused", "user", role, "error", err)
	// Class 28 is a wrong role or password.
	if code := grid.AsFault(err).GetCode(); strings.HasPrefix(code, "28") || code == grid.CodeForbidden {
		return refused
	}
	return undecided
}
