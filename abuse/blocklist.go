package abuse

import (
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"github.com/puzpuzpuz/xsync/v4"
)

// maxRecords bounds each reason apart, so that shadow decisions never take a block's place.
const maxRecords = 16384

// record is the latest word on a client for one reason: a block, or with no Until a lift. Its
// JSON is what the fleet stores. It never changes once listed. Times are Unix nanoseconds.
type record struct {
	Client netip.Addr `json:"client"`
	User   string     `json:"user,omitempty"`
	Reason Reason     `json:"reason"`
	// At orders the records of one client and reason: the latest wins.
	At       int64     `json:"at"`
	Until    int64     `json:"until,omitempty"`
	Forget   int64     `json:"forget"`
	Strike   int       `json:"strike,omitempty"`
	Shadow   bool      `json:"shadow,omitempty"`
	Features []Feature `json:"features,omitempty"`
	Model    string    `json:"model,omitempty"`
	Score    float64   `json:"score,omitempty"`
}

func (r *record) holds(now int64) bool { return r != nil && now < r.Until }

func (r *record) left(now int64) time.Duration { return time.Duration(r.Until - now) }

// isAtLeastAsStrict reports whether r is active, and enforces whatever a new block would.
func (r *record) isAtLeastAsStrict(now int64, shadow bool) bool {
	return r.holds(now) && (shadow || !r.Shadow)
}

// getNextTimestamp returns the At of a record that replaces r, even if r came from a clock that is ahead.
func (r *record) getNextTimestamp(now int64) int64 {
	if r == nil {
		return now
	}
	return max(now, r.At+1)
}

// isNewerThan orders records identically on every instance. With equal At, the shorter block wins.
func (r *record) isNewerThan(old *record) bool {
	return old == nil || r.At > old.At || r.At == old.At && r.Until < old.Until
}

type records [numReasons]*record

// blocklist holds the records, and is read without a lock. When it is full it drops what has
// ended, and then turns new clients away: a block in force is never displaced.
type blocklist struct {
	byClient *xsync.Map[netip.Addr, records]
	used     atomic.Bool
	dropped  atomic.Uint64

	mu          sync.Mutex // serializes writers
	count       [numReasons]int
	lastSweepAt int64
}

func newBlocklist() *blocklist { return &blocklist{byClient: xsync.NewMap[netip.Addr, records]()} }

func (l *blocklist) empty() bool { return !l.used.Load() }

func (l *blocklist) of(client netip.Addr) records {
	found, _ := l.byClient.Load(client)
	return found
}

func (l *blocklist) all(yield func(*record) bool) {
	l.byClient.Range(func(_ netip.Addr, found records) bool {
		for _, r := range found {
			if r != nil && !yield(r) {
				return false
			}
		}
		return true
	})
}

// put lists and returns what next makes of the client's record, unless that is nil or there is
// no room.
func (l *blocklist) put(client netip.Addr, reason Reason, now int64, next func(old *record) *record) *record {
	l.mu.Lock()
	defer l.mu.Unlock()
	pause := time.Minute
	if l.count[reason] >= maxRecords {
		pause = time.Second
	}
	if since := time.Duration(now - l.lastSweepAt); since.Abs() >= pause {
		l.sweep(now)
	}
	found := l.of(client)
	r := next(found[reason])
	switch {
	case r == nil:
		return nil
	case found[reason] != nil:
	case l.count[reason] >= maxRecords:
		l.dropped.Add(1)
		return nil
	default:
		l.count[reason]++
	}
	found[reason] = r
	l.byClient.Store(client, found)
	l.used.Store(true)
	return r
}

// sweep drops what may be forgotten and, where there is no room, blocks that have ended.
func (l *blocklist) sweep(now int64) {
	l.lastSweepAt = now
	before := l.count
	for r := range l.all {
		ended := r.Until != 0 && !r.holds(now)
		if r.Forget > now && (!ended || before[r.Reason] < maxRecords) {
			continue
		}
		l.count[r.Reason]--
		found := l.of(r.Client)
		if found[r.Reason] = nil; found == (records{}) {
			l.byClient.Delete(r.Client)
		} else {
			l.byClient.Store(r.Client, found)
		}
	}
}
