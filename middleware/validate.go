package middleware

import (
	"hash/maphash"
	"strings"
	"sync/atomic"
	"unicode"
)

// Validator is the validate layer: it responds with 400, and the reason, to an ID that breaks the
// resource's IDRule. Add it to an engine with Resource.Handler.
type Validator struct {
	// Shadow counts what would be stopped and stops nothing.
	Shadow bool
}

// Decide rejects an invalid ID.
func (l Validator) Decide(v *Visit) Decision {
	if fault := v.match.id.fault; fault == IDMalformed || fault == IDBreaksRule {
		v.res.rejectedWords.count(v)
	}
	return Decision{Outcome: v.match.id.fault, Shadow: l.Shadow}
}

// Serve implements Layer.
func (l Validator) Serve(v *Visit) { v.Enforce(l.Decide(v)) }

const (
	rejectionsToWarn = 10
	maxWordWarnings  = 20
	maxWordLen       = 32
)

// wordCounter finds a word that is rejected again and again. It is probably a route of the app, such as
// /users/me, and not a mistyped ID.
type wordCounter struct {
	slots        [64]atomic.Uint64 // a word's hash, with its count in the low byte
	warningCount atomic.Int32
}

var wordSeed = maphash.MakeSeed()

func (c *wordCounter) count(v *Visit) {
	word := v.RawID()
	isNotInWord := func(r rune) bool { return !unicode.IsLetter(r) && r != '_' && r != '-' }
	if len(word) > maxWordLen || c.warningCount.Load() >= maxWordWarnings || v.res.cfg.Query != "" || strings.ContainsFunc(word, isNotInWord) {
		return
	}
	hash := maphash.String(wordSeed, word)
	slot, tag := &c.slots[hash%uint64(len(c.slots))], hash&^0xff
	switch old := slot.Load(); {
	case old&0xff == rejectionsToWarn: // the slot of a reported word is never reused
	case old&^0xff != tag:
		slot.Store(tag + 1)
	case slot.CompareAndSwap(old, old+1) && old+1 == tag+rejectionsToWarn:
		c.warningCount.Add(1)
		v.res.logger.Warn("sluice: one word keeps being rejected as an invalid ID; if it is a route of the app, add it to Except (except in the gateway)",
			"word", strings.Clone(word), "rejections", rejectionsToWarn)
	}
}
