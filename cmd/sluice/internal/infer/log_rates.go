package infer

import (
	"math"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/internal/accesslog"
	"github.com/sluice/sluice/internal/address"
	"github.com/sluice/sluice/internal/bucket"
)

// candidateRates are in requests a second.
var candidateRates = [...]float64{10, 20, 50, 100, 200, 500, 1000, 10_000}

// rateTracker finds, for each candidate rate, the least burst that refuses no served request.
//
// It counts a client's requests to all paths together, and clients that share a slot as one. Both
// can only raise the result, so the limit also holds for each resource and client alone.
type rateTracker struct {
	slots [1 << 17]clientSlot
	// allPeaks covers every client, and ordinaryPeaks those that were mostly served until then.
	allPeaks, ordinaryPeaks peaks
}

type clientSlot struct {
	lastTime int64
	// servedBalance is the number of served requests minus the number of others.
	servedBalance int64
	// debts holds the tokens that a bucket with no capacity limit has lent, at each rate.
	debts [len(candidateRates)]float64
}

type peaks [len(candidateRates)]struct {
	burst  float64
	client string
}

func hashClient(e *accesslog.Entry) uint64 {
	bytes := address.Client(e.Addr).As16()
	return xxhash.Sum64(bytes[:])
}

func (t *rateTracker) addRequest(e *accesslog.Entry, isServed bool) {
	slot, now := &t.slots[hashClient(e)%uint64(len(t.slots))], e.Time.UnixNano()
	elapsed := time.Duration(now - slot.lastTime).Seconds()
	slot.lastTime = now
	for i, rate := range &candidateRates {
		slot.debts[i] = max(slot.debts[i]-elapsed*rate, 0) + 1
	}
	if !isServed {
		slot.servedBalance--
		return
	}
	t.allPeaks.raise(slot, e.Client)
	if slot.servedBalance++; slot.servedBalance > 0 {
		t.ordinaryPeaks.raise(slot, e.Client)
	}
}

func (p *peaks) raise(slot *clientSlot, client string) {
	for i, debt := range &slot.debts {
		if debt > p[i].burst {
			if p[i].burst = debt; p[i].client != client {
				p[i].client = strings.Clone(client)
			}
		}
	}
}

// chooseLimit takes the lowest rate that needs a burst of at most two seconds' worth. It doubles
// that burst, because a fleet with Redis guarantees only half of it.
func (p *peaks) chooseLimit() (limit bucket.Limit, rateIndex int) {
	for rateIndex < len(candidateRates)-1 && p[rateIndex].burst > 2*candidateRates[rateIndex] {
		rateIndex++
	}
	rate := int(candidateRates[rateIndex])
	return bucket.Limit{Count: rate, Per: time.Second, Burst: max(2*int(math.Ceil(p[rateIndex].burst)), rate)}, rateIndex
}

func (t *rateTracker) setLimit(d *Draft) {
	limit, _ := t.allPeaks.chooseLimit()
	ordinaryLimit, rateIndex := t.ordinaryPeaks.chooseLimit()
	d.perIP = limit.String()
	if client := t.allPeaks[rateIndex].client; ordinaryLimit != limit {
		d.addDoubt("The limit is set by the client %.60q, most of whose requests failed. If it is a scanner, %v is enough for the others.", client, ordinaryLimit)
	} else {
		d.addDoubt("The limit is above the busiest client that was served, %.60q. Lower it if that is a scraper or your own proxy.", client)
	}
}
