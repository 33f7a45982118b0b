package recorder_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/gin-gonic/gin"

	"github.com/sluice/sluice/internal/recorder"
)

// listener allows or refuses a flush, and counts its calls.
type listener struct {
	refusesFlush bool
	callCount    int
}

func (l *listener) BeforeEarlySend(recorder.Cause) bool {
	l.callCount++
	return !l.refusesFlush
}

func newRecorder() (*recorder.Recorder, *httptest.ResponseRecorder) {
	client := httptest.NewRecorder()
	c, _ := gin.CreateTestContext(client)
	return &recorder.Recorder{Sink: c.Writer}, client
}

func TestStreamIsRecordedOnlyOnRequest(t *testing.T) {
	for keep, expected := range map[bool]string{false: "", true: "one two"} {
		r, client := newRecorder()
		var hold recorder.Hold
		hold.Start(r, 1<<20, new(listener))
		hold.KeepRecording(keep)
		_, _ = r.WriteString("one")
		r.Flush()
		_, _ = r.Write([]byte(" two"))
		if body, isComplete := hold.Body(); string(body) != expected || isComplete != keep || client.Body.String() != "one two" {
			t.Errorf("keep %t: recorded %q (complete: %t) and sent %q", keep, body, isComplete, client.Body)
		}
	}
}

func TestOuterHoldKeepsWhatInnerHoldReleases(t *testing.T) {
	r, client := newRecorder()
	var outer, inner recorder.Hold
	outerListener, innerListener := &listener{refusesFlush: true}, new(listener)
	outer.Start(r, 100, outerListener)
	inner.Start(r, 2, innerListener)
	_, _ = r.WriteString("one")
	r.Flush()
	inner.Finish()
	if innerListener.callCount != 1 || outerListener.callCount != 1 || !outer.IsHeld() || client.Body.Len() > 0 {
		t.Fatalf("listener calls: inner %d, outer %d; held: %t; sent %q", innerListener.callCount, outerListener.callCount, outer.IsHeld(), client.Body)
	}
	outer.Finish()
	if client.Body.String() != "one" {
		t.Errorf("sent %q, expected %q", client.Body, "one")
	}
}

func TestInnerHoldCanReplaceABodyOverTheOuterLimit(t *testing.T) {
	r, client := newRecorder()
	var outer, inner recorder.Hold
	outer.Start(r, 5, new(listener))
	inner.Start(r, 100, new(listener))
	r.WriteHeader(http.StatusBadGateway)
	_, _ = r.WriteString("a failure")
	inner.Discard()
	r.WriteHeader(http.StatusOK)
	_, _ = r.WriteString("stale")
	outer.Finish()
	if client.Code != http.StatusOK || client.Body.String() != "stale" {
		t.Errorf("sent %d %q", client.Code, client.Body)
	}
}

func TestBodyOverTheBudgetIsSentUnbuffered(t *testing.T) {
	const size = 2 * recorder.UnbudgetedSize
	budget := recorder.NewBudget(recorder.UnbudgetedSize)
	startResponse := func(size int) *recorder.Hold {
		r, client := newRecorder()
		hold := &recorder.Hold{Budget: budget}
		hold.Start(r, 1<<20, new(listener))
		_, _ = r.Write(make([]byte, size/2))
		_, _ = r.Write(make([]byte, size/2))
		if !hold.IsHeld() && client.Body.Len() != size {
			t.Errorf("sent %d bytes, expected %d", client.Body.Len(), size)
		}
		return hold
	}
	first, second, small := startResponse(size), startResponse(size), startResponse(100)
	if !first.IsHeld() || second.IsHeld() || !small.IsHeld() {
		t.Errorf("held: first %t, second %t, small %t", first.IsHeld(), second.IsHeld(), small.IsHeld())
	}
	first.Finish()
	if !startResponse(size).IsHeld() {
		t.Error("Finish did not release the budget")
	}
}
