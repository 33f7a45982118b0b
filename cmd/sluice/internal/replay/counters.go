package replay

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/internal/accesslog"
	"github.com/sluice/sluice/internal/table"
	"github.com/sluice/sluice/middleware"
)

// maxAffectedClients bounds the pairs of client and reason. Past it the least refused are forgotten.
const maxAffectedClients = 1 << 15

// verdict is where a request ended.
type verdict struct {
	outcome  middleware.Outcome
	resource *middleware.Resource
	client   netip.Addr
}

type counters struct {
	requests, badTargets int64
	first, last          time.Time
	before, after        load
	timeline             Timeline
	// refusedThen counts requests that a gateway refused when it wrote the log.
	refusedThen int64
	unforwarded int64

	resources       map[*middleware.Resource]*resourceCounters
	order           []*resourceCounters
	affectedClients *table.Table[AffectedClient]
}

type resourceCounters struct {
	name                    string
	ended, refusedButServed [256]int64 // by outcome
	clients, users          rateSample
	// creates have IDs that the log does not give; afterCreate counts the 404s that may be due to that.
	creates, afterCreate int64
}

// load counts the requests that reach the origin.
type load struct {
	Load
	second, inSecond int64
}

func (l *load) add(e *accesslog.Entry) {
	if second := e.Time.Unix(); second != l.second {
		l.second, l.inSecond = second, 0
	}
	l.Requests++
	l.inSecond++
	l.PeakPerSecond = max(l.PeakPerSecond, l.inSecond)
	if e.Status == http.StatusNotFound || e.Status == http.StatusGone {
		l.Absent++
	}
}

func newCounters() *counters {
	return &counters{
		resources:       make(map[*middleware.Resource]*resourceCounters),
		affectedClients: table.New(maxAffectedClients, func(v *AffectedClient, _ int64) int64 { return v.Requests }),
	}
}

func (t *counters) addResource(res *middleware.Resource) *resourceCounters {
	r := &resourceCounters{name: res.Name()}
	t.resources[res], t.order = r, append(t.order, r)
	return r
}

// recordRate uses an unseeded hash, so that the same log gives the same sample.
func (r *resourceCounters) recordRate(client netip.Addr, user string, at time.Time) {
	bytes := client.As16()
	r.clients.record(xxhash.Sum64(bytes[:]), at)
	if user != "" {
		r.users.record(xxhash.Sum64String(user), at)
	}
}

func (t *counters) add(e *accesslog.Entry, v verdict) {
	if t.requests++; t.requests == 1 || e.Logged.Before(t.first) {
		t.first = e.Logged
	}
	if e.Logged.After(t.last) {
		t.last = e.Logged
	}
	if e.Layer == "" || e.Layer == "origin" {
		t.before.add(e)
	} else if e.Status >= http.StatusBadRequest && e.Status != http.StatusNotFound && e.Status != http.StatusGone {
		t.refusedThen++
	}
	r := t.resources[v.resource]
	r.ended[v.outcome]++
	counts := classifyOutcome(v.outcome, e.Status < http.StatusBadRequest)
	t.timeline.add(e.Time, counts)
	switch {
	case counts.Origin > 0:
		t.after.add(e)
	case counts.RefusedButServed > 0:
		r.refusedButServed[v.outcome]++
		if r.creates > 0 && v.outcome.Absent() {
			r.afterCreate++
		}
		t.addAffectedClient(e, v)
	}
}

func (t *counters) addAffectedClient(e *accesslog.Entry, v verdict) {
	client := v.client.As16()
	entry, found := t.affectedClients.Get(xxhash.Sum64(append(client[:], byte(v.outcome))), 0)
	defer entry.Unlock()
	if !found {
		*entry.Value = AffectedClient{
			Client: formatClient(e, v.client), Layer: v.outcome.Layer(), Reason: v.outcome.Reason(),
			First: e.Logged, Example: fmt.Sprintf("%.20s %.200s", e.Method, e.Target),
		}
	}
	entry.Value.Requests++
}

func formatClient(e *accesslog.Entry, client netip.Addr) string {
	switch {
	case client.Is4():
		return client.String()
	case e.Addr.Is6() && !strings.Contains(e.Client, ":"), !client.IsValid(): // a host name, or a socket
		return fmt.Sprintf("%.253s", e.Client)
	}
	return client.String() + "/64"
}
