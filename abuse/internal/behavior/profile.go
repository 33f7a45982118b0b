package behavior

import (
	"math"
	"time"
)

const (
	halfLife    = 3600 // seconds
	maxRequests = 256  // so that a long good record does not hide what a client does now

	firstScore = 8
	earlyUntil = 32
	earlyEvery = 4
	laterEvery = 32

	pageFewestMisses = 5
	pageMostMisses   = 40
	pageMostIDs      = 120
	pageSeconds      = 60
	pageMinutes      = 2 // a load that takes under a minute can touch two of the clock's
)

// Profile is one client's recent requests as sums. They halve each hour and whenever they hold
// 256 requests, which makes the sliding window. Zero is a client that has asked for nothing.
//
// Time counts in whole seconds, as access logs give it, so that a model trained on a log sees
// the same numbers when it serves.
type Profile struct {
	first, last, halvedAt int64
	requests              float32
	loneMisses            float32

	lastNumber int64
	missMinute int64
	lastGap    float32

	gaps, jitter, minutes     float32
	distinct, misses, rare    float32
	missMinutes               float32
	steps, ups, stepBits, run float32

	unscored          uint8
	hasNumber, wentUp bool
	asked             recent
}

// Add counts e and reports whether the profile is due to be scored.
func (p *Profile) Add(e *Event, crowd *Crowd) bool {
	now := e.At / int64(time.Second)
	if p.requests > 0 {
		now = max(now, p.last) // requests end in another order than they arrive
		p.age(now)
	}
	if p.requests == 0 {
		p.first, p.last, p.halvedAt, p.minutes = now, now, now, 1
	}
	p.addTime(now)
	if p.asked.add(e.ID) {
		p.addID(e, now, crowd.shares(e))
	}
	p.requests++

	every := uint8(laterEvery)
	if p.requests <= earlyUntil {
		every = earlyEvery
	}
	if p.unscored < every {
		p.unscored++
	}
	if p.unscored < every || p.requests < firstScore || p.mayBeOnePage() {
		return false
	}
	p.unscored = 0
	return true
}

// mayBeOnePage reports whether one page load would explain all the requests, or a run of misses
// among others. The start of a scan looks the same, so no model gets to judge until there is more.
func (p *Profile) mayBeOnePage() bool {
	if p.misses > pageMostMisses || p.distinct > pageMostIDs {
		return false
	}
	return p.last-p.first <= pageSeconds && p.requests <= pageMostIDs || p.missMinutes <= pageMinutes && p.misses >= pageFewestMisses
}

func (p *Profile) age(now int64) {
	switch halvings := (now - p.halvedAt) / halfLife; {
	case halvings > 8:
		*p = Profile{}
	case halvings > 0:
		p.halvedAt += halvings * halfLife
		p.scale(1 / float32(int(1)<<halvings))
		p.asked.turn()
	case p.requests >= maxRequests:
		p.scale(0.5)
	}
}

func (p *Profile) scale(by float32) {
	for _, sum := range [...]*float32{
		&p.requests, &p.loneMisses, &p.gaps, &p.jitter, &p.minutes, &p.distinct, &p.misses,
		&p.rare, &p.missMinutes, &p.steps, &p.ups, &p.stepBits, &p.run,
	} {
		*sum *= by
	}
}

func (p *Profile) addTime(now int64) {
	gap := bitsIn(float32(now - p.last))
	p.gaps += gap
	p.jitter += abs(gap - p.lastGap)
	if now/60 != p.last/60 {
		p.minutes++
	}
	p.last, p.lastGap = now, gap
}

// addID counts an ID that the client has not asked for lately.
func (p *Profile) addID(e *Event, now int64, shared bool) {
	p.distinct++
	if e.Missed {
		p.misses++
	}
	switch {
	case shared:
	case !e.Missed:
		p.rare++
	default:
		p.loneMisses++
		if minute := now/60 + 1; minute != p.missMinute {
			p.missMinute = minute
			p.missMinutes++
		}
	}
	if !e.Numeric {
		return
	}
	if p.hasNumber {
		p.addStep(e.Number)
	}
	p.lastNumber, p.hasNumber = e.Number, true
}

func (p *Profile) addStep(number int64) {
	up := number > p.lastNumber
	size := uint64(p.lastNumber - number) // right even where the difference overflows
	if up {
		p.ups++
		size = -size
	}
	if up != p.wentUp {
		p.run = 0
	}
	p.wentUp = up
	p.run++
	p.steps++
	p.stepBits += bitsIn(float32(size))
}

// KeepUntil returns until when the profile is worth its place, in Unix nanoseconds. The more it
// holds, the later that is, so a flood of new addresses displaces only its own kind.
func (p *Profile) KeepUntil() int64 {
	weight := int64(min(p.requests, 32) + 4*min(p.loneMisses, 32))
	return (p.last + halfLife + weight*300) * int64(time.Second)
}

// bitsIn returns log2(1+x) to within 0.09, read off the exponent and mantissa.
func bitsIn(x float32) float32 {
	return float32(math.Float32bits(1+x)-math.Float32bits(1)) / (1 << 23)
}

func abs(x float32) float32 { return math.Float32frombits(math.Float32bits(x) &^ (1 << 31)) }
