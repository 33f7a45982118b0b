package admin_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/test/testenv"
)

// browser is one tab. The test fails if its page throws, or breaks its content security policy.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func newBrowser(t *testing.T) *browser {
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(testenv.Program(t, "chromium")), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.WindowSize(1400, 1000), chromedp.WSURLReadTimeout(2*time.Minute))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox)
	}
	ctx, expire := context.WithTimeout(context.Background(), 5*time.Minute)
	ctx, closeBrowser := chromedp.NewExecAllocator(ctx, options...)
	ctx, closeTab := chromedp.NewContext(ctx)
	var console sync.WaitGroup
	messages := chromedp.Console(ctx)
	console.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			}
			if m.IsException() || m.Source == "security" {
				t.Errorf("the page reports: %s", m)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		closeBrowser()
		expire()
		console.Wait()
	})
	return &browser{t, ctx}
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// until waits for a JavaScript condition, across any page load.
func (b *browser) until(condition string) {
	b.t.Helper()
	testenv.WaitUntil(b.t, condition, func() bool {
		time.Sleep(25 * time.Millisecond)
		met, _ := chromedp.Run(b.ctx, chromedp.Evaluate[bool](`{const $ = s => document.querySelector(s); Boolean(`+condition+`)}`))
		return met
	})
}

func (b *browser) shows(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`$(%q).innerText.includes(%q)`, selector, text))
}

// enter uses a control as a keyboard user does.
func (b *browser) enter(selector, text string) {
	b.t.Helper()
	b.until(fmt.Sprintf(`($(%[1]q).focus(), document.activeElement === $(%[1]q))`, selector))
	b.do(chromedp.KeyEvent(text + kb.Enter))
}

// keepSending calls send until stop is called. The page's lists cover only the last minute, and a
// busy machine may take longer than that over a few steps.
func keepSending(t *testing.T, send func()) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var sender sync.WaitGroup
	sender.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			send()
		}
	})
	t.Cleanup(sender.Wait)
	return func() {
		cancel()
		sender.Wait()
	}
}

// noDeadlines keeps the page from giving up on a slow answer, and from taking a toast away.
const noDeadlines = `(AbortSignal.timeout = () => null,
	window.setTimeout = (later => (f, ms) => ms < 30000 ? later(f, ms) : 0)(setTimeout))`

func TestDashboard(t *testing.T) {
	testenv.RequireLong(t)
	t.Parallel()
	const attacker, scanner = "203.0.113.9", "203.0.113.50"
	a := newApp(t, token, sluice.Config{Abuse: &abuse.Config{Misses: 20, Block: time.Hour, Detector: abuse.DetectorOff}})
	var down atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if down.Load() {
			panic(http.ErrAbortHandler)
		}
		http.StripPrefix("/ops/sluice", a.admin).ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	b := newBrowser(t)

	// Signing in, and the empty state.
	b.do(chromedp.Navigate(server.URL + "/ops/sluice"))
	b.enter("#token", "wrong")
	b.shows("#error", "not the admin token")
	b.until(`!($('#token').value = '')`)
	b.enter("#token", token)
	b.shows("#headline", "Waiting for requests")
	b.until(noDeadlines)
	b.shows("#recent", "Nothing was rejected")
	b.shows("#instances", "web-1")

	// A flood, with markup for an ID.
	const markup = `<img src=x onerror=alert(1)>`
	a.wantShop(url.PathEscape(markup), 400)
	a.wantShop("1", 200)
	stop := keepSending(t, func() {
		for range 100 {
			a.shop("404", "peer", attacker+":1")
		}
	})
	b.shows("#headline", "Flood in progress: bloomgate")
	b.shows("#layers-chart .legend", "bloomgate")
	b.shows("#absent", "404")
	b.shows("#recent", markup)
	b.until(`!$('main img')`)
	b.until(`$('#layers-chart canvas').width > 300`)

	// Blocking the sender, and taking it back.
	b.enter(`[aria-label="Block `+attacker+` for an hour"]`, "")
	b.shows("#rules", attacker)
	b.shows("#clients", "Blocked")
	stop()
	a.wantShop("1", 403, "peer", attacker+":1")
	b.enter("#toast button", "")
	b.shows("#toast", "no longer blocked")
	a.wantShop("1", 200, "peer", attacker+":1")

	// A bad rule, then a good one.
	b.enter("#rule-editor summary", "")
	b.enter("#rule-text", `{"action": "ban"}`)
	b.enter("#rule-form button", "")
	b.shows("#rule-error", "ban")
	b.until(`$('#rule-text').value = '{"pattern": "2", "action": "deny"}'`)
	b.enter("#rule-form button", "")
	b.shows("#rules", "ID 2")
	a.wantShop("2", 403)

	// Lifting a scanner's block.
	a.scan(scanner + ":1")
	b.shows("#blocks", scanner)
	b.enter("#blocks button", "")
	b.shows("#blocks", "No client is blocked")
	a.wantShop("1", 200, "peer", scanner+":1")

	b.do(chromedp.KeyEvent("/"))
	b.until(`document.activeElement === $('#explain-id') && !($('#explain-id').value = '')`) // the driver types it too
	b.enter("#explain-id", "404")
	b.shows("#explanation", "The gate answers 404")

	b.enter("#theme", "")
	b.until(`getComputedStyle(document.documentElement).colorScheme === 'dark'`)
	b.do(chromedp.EmulateViewport(360, 700))
	b.until(`innerWidth === 360 && document.documentElement.scrollWidth <= innerWidth`)

	down.Store(true)
	b.shows("#headline", "Disconnected")
	down.Store(false)
	b.shows("#link", "Live")

	b.until(`performance.getEntriesByType('resource').every(r => r.name.startsWith(location.href))`)
	b.enter("#sign-out", "")
	b.until(`$('#token') && sessionStorage.length === 0`)

	// With no token the page opens at once, and offers no change.
	open := newApp(t, "", sluice.Config{})
	keepSending(t, func() { open.shop("1") })
	readOnly := httptest.NewServer(open.admin)
	t.Cleanup(readOnly.Close)
	b.do(chromedp.Navigate(readOnly.URL))
	b.shows(".bar", "Read-only")
	b.until(`$('#clients button').disabled && $('#rule-editor').hidden`)
}
