// Package headerval parses list-valued headers, and formats header values that responses share
// so that setting one allocates nothing.
package headerval

import (
	"strconv"
	"sync/atomic"
	"time"
)

type number struct {
	n    int
	text [1]string
}

var recent [4096]atomic.Pointer[number]

// Number returns n in decimal. The result must not be changed.
func Number(n int) []string {
	slot := &recent[uint(n)%uint(len(recent))]
	known := slot.Load()
	if known == nil || known.n != n {
		known = &number{n, [1]string{strconv.Itoa(n)}}
		slot.Store(known)
	}
	return known.text[:]
}

// Wait returns d in seconds, rounded up so that a client does not come back too soon.
func Wait(d time.Duration) []string { return Number(int((d + time.Second - 1) / time.Second)) }
