package replay

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/accesslog"
	"github.com/sluice/sluice/middleware"
)

const maxListed = 100

// Report is what the layers would have done.
type Report struct {
	Requests int64     `json:"requests"`
	From     time.Time `json:"from"`
	To       time.Time `json:"to"`
	// Layers counts each request once, where it ended. Every layer has an entry.
	Layers   map[string]int64 `json:"layers"`
	Outcomes []Outcome        `json:"outcomes"`

	OriginBefore Load `json:"origin_before"`
	OriginAfter  Load `json:"origin_after"`

	// RefusedButServed counts requests with a logged status below 400 that would have been refused
	// or told that their ID is absent.
	RefusedButServed        int64            `json:"refused_but_served"`
	RefusedButServedByLayer map[string]int64 `json:"refused_but_served_by_layer"`
	// RefusedClients lists those with the most such requests.
	RefusedClients []AffectedClient `json:"refused_clients"`

	Timeline Timeline `json:"timeline"`

	SuggestedLimits []Suggestion    `json:"suggested_limits"`
	Log             accesslog.Stats `json:"log"`
	// Notes say where the log could not show what would have happened.
	Notes []string `json:"notes"`
}

// Outcome counts the requests of one resource that ended in one way.
type Outcome struct {
	Resource         string `json:"resource"`
	Layer            string `json:"layer"`
	Reason           string `json:"reason"`
	Requests         int64  `json:"requests"`
	RefusedButServed int64  `json:"refused_but_served"`
}

// Load is the traffic that reaches the origin.
type Load struct {
	Requests      int64 `json:"requests"`
	Absent        int64 `json:"absent"`
	PeakPerSecond int64 `json:"peak_per_second"`
}

// loadRow compares one measure of Load before and after.
type loadRow struct {
	Label string
	// Scale is the greater of Before and After.
	Before, After, Scale int64
}

func (r *Report) listLoadRows() []loadRow {
	newRow := func(label string, before, after int64) loadRow {
		return loadRow{label, before, after, max(before, after)}
	}
	return []loadRow{
		newRow("requests", r.OriginBefore.Requests, r.OriginAfter.Requests),
		newRow("for absent things", r.OriginBefore.Absent, r.OriginAfter.Absent),
		newRow("most in one second", r.OriginBefore.PeakPerSecond, r.OriginAfter.PeakPerSecond),
	}
}

// AffectedClient is a client that was served, and would have been refused for one reason.
type AffectedClient struct {
	Client   string `json:"client"`
	Layer    string `json:"layer"`
	Reason   string `json:"reason"`
	Requests int64  `json:"requests"`
	// First and Example are the first such request.
	First   time.Time `json:"first"`
	Example string    `json:"example"`
}

func (t *counters) buildReport(log accesslog.Stats) *Report {
	r := &Report{
		Requests: t.requests, From: t.first, To: t.last, OriginBefore: t.before.Load, OriginAfter: t.after.Load, Log: log, Timeline: t.timeline,
		Layers: make(map[string]int64), RefusedButServedByLayer: make(map[string]int64),
		RefusedClients: []AffectedClient{}, SuggestedLimits: []Suggestion{},
	}
	for _, res := range t.order {
		for _, o := range middleware.Outcomes() {
			r.Layers[o.Layer()] += res.ended[o]
			if res.ended[o] > 0 {
				r.Outcomes = append(r.Outcomes, Outcome{res.name, o.Layer(), o.Reason(), res.ended[o], res.refusedButServed[o]})
			}
			if n := res.refusedButServed[o]; n > 0 {
				r.RefusedButServed += n
				r.RefusedButServedByLayer[o.Layer()] += n
			}
		}
		r.SuggestedLimits = append(r.SuggestedLimits, res.clients.suggest(res.name, "per_ip")...)
		r.SuggestedLimits = append(r.SuggestedLimits, res.users.suggest(res.name, "per_user")...)
	}
	var remembered int64
	t.affectedClients.Sweep(func(v *AffectedClient) bool {
		r.RefusedClients, remembered = append(r.RefusedClients, *v), remembered+v.Requests
		return true
	})
	slices.SortFunc(r.RefusedClients, func(a, b AffectedClient) int {
		return cmp.Or(cmp.Compare(b.Requests, a.Requests), cmp.Compare(a.Client, b.Client), cmp.Compare(a.Layer, b.Layer), cmp.Compare(a.Reason, b.Reason))
	})
	r.RefusedClients = r.RefusedClients[:min(len(r.RefusedClients), maxListed)]
	r.Notes = t.buildNotes(r, r.RefusedButServed-remembered)
	return r
}

func (t *counters) buildNotes(r *Report, forgotten int64) (notes []string) {
	note := func(n int64, text string) {
		if n > 0 {
			notes = append(notes, fmt.Sprintf("%s: %s.", text, formatCount(n)))
		}
	}
	if bad := r.Log.FirstUnreadable; bad != nil {
		notes = append(notes, fmt.Sprintf("Unreadable lines: %s. The first is %s", formatCount(r.Log.Unreadable), bad))
	}
	note(r.Log.NoRequest, "Lines left out because they hold no HTTP request")
	note(r.Log.NoTimeZone, "Requests whose time has no zone and was read as UTC (--time-zone sets another)")
	note(r.Log.NoClient, "Requests with no client address, which count as one client")
	note(t.badTargets, "Requests left out because their path is malformed, which the gateway answers with 400")
	note(r.Log.Late, "Lines too far out of order to sort, and so replayed late")
	note(r.Log.Restarts, "Times that a log went back in time and was replayed as if it went on (give joined logs as separate files)")
	note(t.refusedThen, "Requests that a gateway refused at the time, so that the origin's answer is unknown")
	note(t.unforwarded, "Requests whose X-Forwarded-For was ignored, so that a proxy's clients count as one (if the proxy is yours, add it to trusted_proxies)")
	note(forgotten, "Refusals that are in the totals but under no client, because too many clients were refused")
	for _, res := range t.order {
		note(res.afterCreate, "Refusals in "+res.name+" that may be for IDs made by a logged 201, which a gateway would have learnt from the response")
		if res.ended == [len(res.ended)]int64{} && res != t.order[len(t.order)-1] {
			notes = append(notes, "No request matched "+res.name+": check its route against the log's paths.")
		}
	}
	if r.RefusedButServedByLayer["bloomgate"] > 0 {
		notes = append(notes, "The gate knows the IDs that its source has now, so it refuses those deleted since the log was written.")
	}
	return append(notes,
		"Shadow mode is off here: every layer acts as it would if enforced, on one instance. Shed is left out.",
		"A log has no bodies, cookies or response headers, so cache hits are an upper bound, and fingerprint may take people behind one address for one.")
}
