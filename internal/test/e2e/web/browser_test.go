// Package web_test tries the page in Chromium, and the metrics and health checks over HTTP.
package web_test

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/narugn/narugn/internal/test/testgrid"
)

var shots = flag.String("shots", "", "save screenshots, light and dark, in this `folder`")

// page is a browser of its own, with the page open.
type page struct {
	t   *testing.T
	ctx context.Context
}

// open fails the test if the page throws, or breaks its content policy.
func open(t *testing.T, address string) page {
	allocator, stop := chromedp.NewExecAllocator(context.Background(),
		append(chromedp.DefaultExecAllocatorOptions[:], chromedp.NoSandbox, chromedp.StartTimeout(testgrid.Patience))...)
	ctx, closeTab := chromedp.NewContext(allocator)
	messages := chromedp.Console(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		for message, err := range messages {
			if err != nil {
				return
			}
			assert.Contains(t, message.Text, "net::ERR_", "only a killed process may cause a message in the console")
		}
	})
	t.Cleanup(func() {
		closeTab()
		stop()
		watching.Wait()
	})
	p := page{t, ctx}
	p.do(chromedp.EmulateViewport(1440, 900), chromedp.Navigate("http://"+address))
	return p
}

// in returns the page for a subtest.
func (p page) in(t *testing.T) page { return page{t, p.ctx} }

func (p page) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, testgrid.Patience)
	defer cancel()
	require.NoError(p.t, chromedp.Do(ctx, steps...))
}

func (p page) click(selector string) {
	p.t.Helper()
	p.waitUntil(fmt.Sprintf("document.querySelector(%q) !== null", selector))
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

func (p page) press(keys string) {
	p.t.Helper()
	p.do(chromedp.KeyEvent(keys))
}

func evaluate[T any](p page, expression string) T {
	p.t.Helper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression))
	require.NoError(p.t, err, expression)
	return value
}

func (p page) waitUntil(condition string) {
	p.t.Helper()
	testgrid.Eventually(p.t, func(context.Context) error {
		if !evaluate[bool](p, condition) {
			return fmt.Errorf("not yet %s:\n%.3000s", condition, evaluate[string](p, "document.body.innerText"))
		}
		return nil
	})
}

// waitText waits until an element shows each of some texts.
func (p page) waitText(selector string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.waitUntil(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q) === true", selector, text))
	}
}

func (p page) waitCount(selector string, count int) {
	p.t.Helper()
	p.waitUntil(fmt.Sprintf("document.querySelectorAll(%q).length === %d", selector, count))
}

// waitStrokes waits until the paths that a selector finds draw so many lines.
func (p page) waitStrokes(selector string, count int) {
	p.t.Helper()
	p.waitUntil(fmt.Sprintf(`[...document.querySelectorAll(%q)].map((path) => path.getAttribute("d")).join("").split("M").length === %d`, selector, count+1))
}

func tile(at string) string { return fmt.Sprintf(`#cells [data-cell="%s"]`, at) }

func (p page) prefer(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}, {Name: "prefers-reduced-motion", Value: "reduce"}},
	})
	require.NoError(p.t, err)
}

// shoot saves screenshots, if -shots asks for them.
func (p page) shoot() {
	if *shots == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		p.prefer(scheme)
		image, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
		require.NoError(p.t, err)
		require.NoError(p.t, os.WriteFile(filepath.Join(*shots, filepath.Base(strings.ToLower(p.t.Name()))+"-"+scheme+".png"), image, 0o644))
	}
}
