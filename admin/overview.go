package admin

import (
	"cmp"
	"net/http"
	"slices"

	"github.com/sluice/sluice/abuse"
	"github.com/sluice/sluice/admin/internal/monitor"
	"github.com/sluice/sluice/rules"
)

// maxListed bounds the overview's rules and blocks. Their own paths list them all.
const maxListed = 200

// overview is everything on the dashboard.
type overview struct {
	monitor.View
	Writable  bool     `json:"writable"`
	Resources []health `json:"resources"`
	// Rules is nil without an engine, and Abuse without such a layer.
	Rules *ruleList  `json:"rules"`
	Abuse *abuseList `json:"abuse"`
	// Upstreams is omitted outside the gateway.
	Upstreams []Upstream `json:"upstreams,omitempty"`
}

// Upstream is the state of one server behind the gateway.
type Upstream struct {
	URL string `json:"url"`
	// IsHealthy is false while the server is ejected or fails its health check.
	IsHealthy     bool  `json:"healthy"`
	InFlightCount int64 `json:"in_flight"`
}

type abuseList struct {
	Blocks []resourceBlock `json:"blocks"`
	Total  int             `json:"total"`
}

type resourceBlock struct {
	Resource string `json:"resource"`
	abuse.Block
	Client string `json:"client"`
}

func (h *Handler) overview(r *http.Request) (overview, error) {
	current, name := h.current.Load(), r.URL.Query().Get("resource")
	if name != "" {
		if _, err := current.stack(name); err != nil {
			return overview{}, err
		}
	}
	o := overview{View: h.monitor.View(r.Context(), name), Writable: h.access.hasToken, Resources: []health{}}
	for _, s := range current.stacks {
		state := healthOf(s)
		state.Shown = name == "" || name == state.Name
		o.Resources = append(o.Resources, state)
		if state.Shown && s.Abuse() != nil {
			o.Abuse = cmp.Or(o.Abuse, &abuseList{Blocks: []resourceBlock{}})
			o.Abuse.add(state.Name, s.Abuse().Blocks())
		}
	}
	if h.listUpstreams != nil {
		o.Upstreams = h.listUpstreams()
	}
	if current.rules != nil {
		list := ruleListOf(current.rules)
		if len(list.Rules) > maxListed {
			slices.SortStableFunc(list.Rules, func(a, b rules.Status) int { return cmp.Compare(b.Hits, a.Hits) })
			list.Rules = list.Rules[:maxListed]
		}
		o.Rules = &list
	}
	return o, nil
}

// add takes blocks newest first, and keeps the newest of all.
func (l *abuseList) add(resource string, blocks []abuse.Block) {
	l.Total += len(blocks)
	for _, b := range blocks[:min(len(blocks), maxListed)] {
		l.Blocks = append(l.Blocks, resourceBlock{resource, b, monitor.ClientName(b.Client)})
	}
	slices.SortStableFunc(l.Blocks, func(a, b resourceBlock) int { return b.Since.Compare(a.Since) })
	l.Blocks = l.Blocks[:min(len(l.Blocks), maxListed)]
}
