package changelog

import (
	"errors"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

func TestFullQueueBecomesANewEpoch(t *testing.T) {
	o := newOutbox(nil)
	batch := []Change{{ID: strings.Repeat("x", 1<<20), Kind: Written}}
	for range maxQueueBytes>>20 + 3 {
		o.enqueueChanges(batch)
	}
	if !o.queue[0].startsEpoch || o.queuedBytes > 3<<20 {
		t.Errorf("after overflow: first batch starts an epoch: %v, %d bytes queued", o.queue[0].startsEpoch, o.queuedBytes)
	}
}

func TestOutageIsDeclaredAfterALeaseOfFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, refused := newConnectionState(slog.New(slog.DiscardHandler)), errors.New("refused")
		c.recordResult(refused, time.Second)
		time.Sleep(time.Hour) // the process is suspended
		c.recordResult(refused, time.Second)
		if c.outageDeclared {
			t.Error("outage declared after two failures")
		}
		for range 9 {
			time.Sleep(100 * time.Millisecond)
			c.recordResult(refused, time.Second)
		}
		if !c.outageDeclared {
			t.Error("no outage declared after every lease has expired")
		}
		if c.recordResult(nil, time.Second); c.outageDeclared || c.isFailing() {
			t.Error("a successful call did not end the outage")
		}
	})
}
