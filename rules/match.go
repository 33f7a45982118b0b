package rules

import (
	"net/netip"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/puzpuzpuz/xsync/v4"

	"github.com/sluice/sluice/internal/bucket"
	"github.com/sluice/sluice/middleware"
)

// compiled is a valid rule, ready to match.
type compiled struct {
	Rule
	digest            string
	clients           netip.Prefix
	ids, canonicalIDs pattern
	values            pattern
	rate              bucket.Limit
	// ofResource is set if the verdict may differ between the resources that one request passes.
	ofResource bool

	*state
}

// state is what a rule has counted. It lasts through edits that leave the digest alone.
type state struct {
	salt    uint64
	buckets *bucket.Bucket
	hits    counter
}

// matchesRequest reports whether v meets the rule's conditions, apart from its frequency. The index has
// already checked the address.
func (c *compiled) matchesRequest(v *middleware.Visit) bool {
	switch {
	case c.Resource != "" && c.Resource != v.Resource().Name(),
		c.User != "" && c.User != v.User(),
		c.Per == PerUser && v.User() == "",
		(c.Pattern != "" || c.Per == PerID) && !c.matchesID(v.ID(), v.Resource()) && !c.matchesID(v.AlternateID(), v.Resource()),
		c.expired(v.Now()):
		return false
	case c.Header == "":
		return true
	case c.Address == "" && c.User == "" && c.Pattern == "" && c.values.isSubstringTest():
		return true // the index found the substring; searching again for each rule would be quadratic
	}
	var host [1]string
	return slices.ContainsFunc(getHeaderValues(v.Request(), c.Header, &host), c.values.match)
}

// matchesID reports whether id, which is canonical, matches the rule's pattern.
func (c *compiled) matchesID(id string, res *middleware.Resource) bool {
	switch {
	case id == "":
		return false
	case c.ids.match(id):
		return true
	case c.canonicalIDs == nil || !c.canonicalIDs.match(id):
		return false
	case res.IDKind() != middleware.String:
		return true
	}
	// Strings have another canonical form only where letter case is ignored.
	written := strings.Join(c.ids, "")
	canonical, _ := res.Canonical(written)
	return canonical == strings.Join(c.canonicalIDs, "")
}

// counter is one word until it gets busy, and then a cache line for each core. Most rules of a
// long list hardly ever match.
type counter struct {
	quiet atomic.Uint64
	busy  atomic.Pointer[xsync.Counter]
}

func (c *counter) add() {
	const busyAfter = 1024
	if busy := c.busy.Load(); busy != nil {
		busy.Inc()
	} else if c.quiet.Add(1) == busyAfter {
		c.busy.Store(xsync.NewCounter())
	}
}

func (c *counter) load() uint64 {
	n := c.quiet.Load()
	if busy := c.busy.Load(); busy != nil {
		n += uint64(busy.Value())
	}
	return n
}
