package changefeed

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxBatchSize bounds both the queue between the stream and the log and one published batch.
	// A full queue blocks the stream, so memory does not depend on the size of a transaction.
	maxBatchSize = 8192

	positionTimeout = 5 * time.Second
	handoverTimeout = 5 * time.Second
)

// session is one open stream and the three goroutines that serve it. One reads events, one reads
// the database's position at intervals, and one publishes both to the change logs.
type session struct {
	stream    Stream
	targets   []*target // by table index
	startedAt time.Time

	ctx     context.Context
	cancel  context.CancelCauseFunc
	running sync.WaitGroup
	closed  sync.Once

	events    chan queuedEvent
	probes    chan probe
	probeWake chan struct{}
	// passedTime is the time before which every commit has been published.
	passedTime atomic.Pointer[time.Time]
}

// queuedEvent is an Event whose key has been converted to an ID.
type queuedEvent struct {
	kind       EventKind
	tableIndex int
	id         string
	position   uint64
}

// probe is a database position that is at or after every commit made before sentAt. It becomes a
// heartbeat once the stream has been published up to that position.
type probe struct {
	position uint64
	sentAt   time.Time
}

// startSession serves stream until it fails or the session is closed, and then calls onEnd.
func startSession(ctx context.Context, stream Stream, subscriptions, needsReset []*Subscription, onEnd func()) *session {
	s := &session{stream: stream, startedAt: time.Now(),
		events: make(chan queuedEvent, maxBatchSize), probes: make(chan probe, 1), probeWake: make(chan struct{}, 1)}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	for _, subscription := range subscriptions {
		t := &target{subscription: subscription, needsReset: slices.Contains(needsReset, subscription)}
		if t.needsReset {
			subscription.cfg.Log.Resource().Logger().Info("sluice: this instance consumes the change feed", "table", subscription.cfg.Table.Name)
		}
		subscription.isStreaming.Store(true)
		s.targets = append(s.targets, t)
	}
	for _, run := range []func() error{s.readEvents, s.readPositions, s.publishEvents} {
		s.running.Go(func() {
			s.cancel(run())
			onEnd()
		})
	}
	return s
}

func (s *session) readEvents() error {
	return s.stream.ReadEvents(s.ctx, func(event Event) error {
		queued := queuedEvent{kind: event.Kind, tableIndex: event.TableIndex, position: event.Position}
		if event.Kind == RowWritten || event.Kind == RowDeleted {
			if slices.Contains(event.Key, nil) {
				return nil
			}
			var ok bool
			if queued.id, ok = s.targets[event.TableIndex].subscription.cfg.FormatID(event.Key); !ok {
				return nil
			}
		}
		select {
		case s.events <- queued:
			return nil
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	})
}

func (s *session) readPositions() error {
	for {
		ctx, cancel := context.WithTimeout(s.ctx, positionTimeout)
		sentAt := time.Now()
		position, err := s.stream.ReadPosition(ctx)
		cancel()
		if err != nil {
			return fmt.Errorf("reading the database's position: %w", err)
		}
		select {
		case s.probes <- probe{position, sentAt}:
		case <-s.ctx.Done():
		}
		interval := maxHeartbeatInterval
		for _, t := range s.targets {
			interval = min(interval, t.subscription.getHeartbeatInterval())
		}
		if !sleepUntilWake(s.ctx, interval-time.Since(sentAt), s.probeWake) {
			return nil
		}
	}
}

// The methods below accept a nil session, which stands for no stream.

// getError returns why the session ended, or nil while it runs.
func (s *session) getError() error {
	if s == nil {
		return nil
	}
	return context.Cause(s.ctx)
}

// listSubscriptions returns the subscriptions that the session still publishes to.
func (s *session) listSubscriptions() (subscriptions []*Subscription) {
	if s == nil {
		return nil
	}
	for _, t := range s.targets {
		if !t.isDetached.Load() {
			subscriptions = append(subscriptions, t.subscription)
		}
	}
	return subscriptions
}

func (s *session) hasSubscription(subscription *Subscription) bool {
	return slices.Contains(s.listSubscriptions(), subscription)
}

// retainSubscriptions permanently stops publishing to every subscription that is not in retained.
func (s *session) retainSubscriptions(retained []*Subscription) {
	if s == nil {
		return
	}
	for _, t := range s.targets {
		if !slices.Contains(retained, t.subscription) {
			t.isDetached.Store(true)
			t.subscription.isStreaming.Store(false)
		}
	}
}

// waitUntilPassed reports whether every commit made before t was published within handoverTimeout.
func (s *session) waitUntilPassed(ctx context.Context, t time.Time) bool {
	if s == nil {
		return false
	}
	sendWake(s.probeWake)
	for s.getError() == nil && time.Since(t) < handoverTimeout && sleepUntilWake(ctx, 2*time.Millisecond, nil) {
		if passed := s.passedTime.Load(); passed != nil && passed.After(t) {
			return true
		}
	}
	return false
}

func (s *session) close() {
	if s == nil {
		return
	}
	s.closed.Do(func() {
		s.cancel(nil)
		s.running.Wait()
		s.stream.Close()
		for _, t := range s.targets {
			t.subscription.isStreaming.Store(false)
		}
	})
}
