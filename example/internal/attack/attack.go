// Package attack sends the example a bounded mix of honest and hostile traffic, and reports
// where it ended.
package attack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"
)

// Config describes a run.
type Config struct {
	// URL is the example's own address, on loopback.
	URL string
	For time.Duration
	// Shops is the highest ID that the example started with.
	Shops int
	// Queries returns how many queries the database has had.
	Queries func() (handlers, gate int64)
}

type run struct {
	Config
	client *http.Client

	mu      sync.Mutex
	ended   map[string]count // by layer
	refused []string         // what honest clients got instead of their answer
}

type count struct{ honest, hostile int }

// Run sends the traffic and prints a table. It is an error if an honest request was refused.
func Run(ctx context.Context, cfg Config, out io.Writer) error {
	if u, err := url.Parse(cfg.URL); err != nil || !net.ParseIP(u.Hostname()).IsLoopback() {
		return errors.New("-attack sends load to loopback only: use -addr 127.0.0.1:8080")
	}
	r := &run{Config: cfg, ended: make(map[string]count)}
	r.client = &http.Client{Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 64}}
	defer r.client.CloseIdleConnections()
	ctx, cancel := context.WithTimeout(ctx, cfg.For)
	defer cancel()

	_, _ = fmt.Fprintf(out, "Sending honest and hostile traffic for %v.\n\n", cfg.For)
	handlersBefore, gateBefore := cfg.Queries()
	var actors sync.WaitGroup
	for _, a := range r.cast() {
		actors.Go(func() { a.play(ctx) })
	}
	actors.Wait()
	handlers, gate := cfg.Queries()
	r.report(out, handlers-handlersBefore, gate-gateBefore)
	if len(r.refused) > 0 {
		return fmt.Errorf("%d honest requests were refused, the first being %s", len(r.refused), r.refused[0])
	}
	return nil
}

// hostile is the want of a request whose answer does not matter.
const hostile = 0

// send makes one request as the client at from, and returns the Location of its answer.
func (r *run) send(from, method, path, body string, want int) (location string) {
	request, _ := http.NewRequest(method, r.URL+path, strings.NewReader(body)) // both are our own
	request.Header.Set("X-Forwarded-For", from)
	layer, status := "failed", 0
	response, err := r.client.Do(request)
	if err == nil {
		_, _ = io.Copy(io.Discard, response.Body)
		_ = response.Body.Close()
		layer, status, location = response.Header.Get("Sluice-Layer"), response.StatusCode, response.Header.Get("Location")
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	n := r.ended[layer]
	if want == hostile {
		n.hostile++
	} else if n.honest++; status != want {
		r.refused = append(r.refused, fmt.Sprintf("%s %s: %d at %s", method, path, status, layer))
	}
	r.ended[layer] = n
	return location
}

func (r *run) report(out io.Writer, handlers, gate int64) {
	_, _ = fmt.Fprintf(out, "%-12s %8s %8s\n", "ended at", "hostile", "honest")
	total := 0
	for _, row := range [][2]string{
		{"validate", "400: malformed IDs"},
		{"rules", "403: blocked from the dashboard"},
		{"ratelimit", "429: one client's flood"},
		{"fingerprint", "429: the same request again and again"},
		{"abuse", "429: a scanner"},
		{"bloomgate", "404: IDs that never existed"},
		{"negcache", "from memory: deleted and popular shops"},
		{"shed", "503: more than the database can take"},
		{"origin", "reached the handler"},
		{"failed", "no answer"},
	} {
		if n, ok := r.ended[row[0]]; ok {
			total += n.hostile + n.honest
			_, _ = fmt.Fprintf(out, "%-12s %8d %8d   %s\n", row[0], n.hostile, n.honest, row[1])
		}
	}
	_, _ = fmt.Fprintf(out, "\nRequests: %d\nDatabase queries: %d (%d by handlers, %d by the gate's own checks)\nHonest requests refused: %d\n",
		total, handlers+gate, handlers, gate, len(r.refused))
}
