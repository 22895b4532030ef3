package web

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/narugn/narugn/grid"
	"github.com/narugn/narugn/internal/postgres/pool"
)

// testServer has one cell, which has no place.
func testServer(t *testing.T, logIn func(context.Context, string, string) error) *server {
	cell := &Cell{Node: grid.NewNode(grid.Options{DeadAfter: time.Hour}), LogIn: logIn}
	t.Cleanup(cell.Node.Close)
	return newServer(t.Context(), Config{
		Servers: func() map[string]pool.Use { return nil },
		Cells:   func() []*Cell { return []*Cell{cell} }, NotReady: func() string { return "" }, Logger: slog.New(slog.DiscardHandler),
	})
}

// answer calls a handler in memory.
func answer(handler http.Handler, method, path string, change func(*http.Request)) *httptest.ResponseRecorder {
	request, recorder := httptest.NewRequest(method, path, nil), httptest.NewRecorder()
	request.Host, request.RemoteAddr = "localhost:7480", "127.0.0.1:1234"
	change(request)
	handler.ServeHTTP(recorder, request)
	return recorder
}

func TestOnLoopbackOnlyThisMachinesNamesAreServed(t *testing.T) {
	handler := testServer(t, nil).handler(true)
	for want, hosts := range map[int][]string{
		http.StatusOK:        {"localhost", "LOCALHOST:80", "localhost.:9", "127.0.0.1:7480", "127.9.9.9", "[::1]", "[::1]:7480", "[::ffff:127.0.0.1]:1"},
		http.StatusForbidden: {"", "site.example", "localhost.site.example", "127.0.0.1.site.example:7480", "localhost@site.example", "0.0.0.0:7480", "[::]:7480"},
	} {
		for _, host := range hosts {
			for _, path := range []string{"/", "/grid.json", "/metrics", "/static/main.js"} {
				assert.Equal(t, want, answer(handler, http.MethodGet, path, func(r *http.Request) { r.Host = host }).Code, "%s%s", host, path)
			}
		}
	}
}

func TestOnlyThePageCanPingAndNothingCanWrite(t *testing.T) {
	handler := testServer(t, nil).handler(true)
	from := func(site string) func(*http.Request) {
		return func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", site) }
	}
	assert.Equal(t, http.StatusForbidden, answer(handler, http.MethodPost, "/ping", from("cross-site")).Code)
	assert.Contains(t, answer(handler, http.MethodPost, "/ping", from("same-origin")).Body.String(), "has no place")
	assert.Equal(t, http.StatusMethodNotAllowed, answer(handler, http.MethodGet, "/ping", from("cross-site")).Code)
	for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete} {
		assert.Equal(t, http.StatusMethodNotAllowed, answer(handler, method, "/grid.json", from("same-origin")).Code)
	}
}

func TestAnotherMachineIsNeverAskedForAPasswordInTheClear(t *testing.T) {
	handler := testServer(t, nil).handler(false)
	remote := func(r *http.Request) { r.Host, r.RemoteAddr = "cell.example:7480", "192.0.2.1:1234" }
	response := answer(handler, http.MethodGet, "/metrics", remote)
	assert.Equal(t, http.StatusTemporaryRedirect, response.Code)
	assert.Equal(t, "https://cell.example:7480/metrics", response.Header().Get("Location"))
	assert.Empty(t, response.Header().Get("WWW-Authenticate"))
	assert.Equal(t, http.StatusOK, answer(handler, http.MethodGet, "/healthz", remote).Code)
}

func TestALoginIsCheckedAgainAndOutlastsAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var database error
		checks := 0
		s := testServer(t, func(context.Context, string, string) error {
			checks++
			return database
		})
		after := func(wait time.Duration, answer error) loginResult {
			time.Sleep(wait)
			database = answer
			return s.logIn(t.Context(), "ann", "secret")
		}
		down, wrong := errors.New("down"), grid.Faultf("28P01", "wrong password")

		assert.Equal(t, undecided, after(0, down))
		assert.Equal(t, accepted, after(0, nil))
		assert.Equal(t, accepted, after(recheckAfter-1, wrong))
		assert.Equal(t, 2, checks)
		assert.Equal(t, refused, s.logIn(t.Context(), "anns", "ecret"))
		assert.Equal(t, refused, after(1, wrong))
		assert.Equal(t, undecided, after(0, down), "a refusal is final")

		assert.Equal(t, accepted, after(0, nil))
		assert.Equal(t, accepted, after(outageGrace-1, down))
		assert.Equal(t, undecided, after(1, down))
	})
}

func TestALoginThatPostgreSQLWouldMisreadNeverReachesIt(t *testing.T) {
	s := testServer(t, func(context.Context, string, string) error { return nil })
	for _, login := range [][2]string{{"", "x"}, {"ann", ""}, {"ann\x00options\x00-c", "x"}, {"ann", "x\x00y"}, {"\xff", "x"}} {
		assert.Equal(t, refused, s.logIn(t.Context(), login[0], login[1]), "%q", login)
	}
}
