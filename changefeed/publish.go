package changefeed

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/changelog"
)

const (
	// maxPendingProbes bounds the probes that wait for a lagging stream.
	maxPendingProbes = 64
	// stallTimeout ends a stream that is behind the database and delivers nothing.
	stallTimeout = time.Minute
)

// target is a subscription within one session.
type target struct {
	subscription *Subscription
	isDetached   atomic.Bool

	// The next batch. Used by the publishing goroutine only.
	needsReset bool
	changes    []changelog.Change
}

// publishEvents publishes queued events in batches. Events that arrive while one batch waits for
// Redis form the next, so batches grow with the load and add no delay without it.
func (s *session) publishEvents() error {
	var position uint64 // every commit up to it has been published, or is in the batch
	var pending []probe
	lastEventTime := time.Now()
	for {
		select {
		case <-s.ctx.Done():
			return nil
		case p := <-s.probes:
			if len(pending) > 0 && min(time.Since(pending[0].sentAt), time.Since(lastEventTime)) > stallTimeout {
				return fmt.Errorf("the stream is behind the database and has delivered nothing for %v", stallTimeout)
			}
			pending = append(pending[:min(len(pending), maxPendingProbes-1)], p)
		case event := <-s.events:
			position = max(position, s.addToBatch(event))
			for range len(s.events) {
				position = max(position, s.addToBatch(<-s.events))
			}
			lastEventTime = time.Now()
		}
		var heartbeatTime time.Time
		for len(pending) > 0 && pending[0].position <= position {
			heartbeatTime, pending = pending[0].sentAt, pending[1:]
		}
		if err := s.publishBatch(heartbeatTime); err != nil {
			return fmt.Errorf("publishing to the change log: %w", err)
		}
		if !heartbeatTime.IsZero() {
			s.passedTime.Store(&heartbeatTime)
		}
	}
}

// addToBatch returns the event's position, which is zero for events about rows and tables.
func (s *session) addToBatch(event queuedEvent) uint64 {
	switch t := s.targets[event.tableIndex]; event.kind {
	case RowWritten:
		// An update adds its ID too, because it may have made the row meet the where condition.
		t.changes = append(t.changes, changelog.Change{ID: event.id, Kind: changelog.Written})
	case RowDeleted:
		t.changes = append(t.changes, changelog.Change{ID: event.id, Kind: changelog.Deleted})
	case TableReset:
		t.needsReset = true
	}
	return event.position
}

// publishBatch publishes to all logs concurrently. A zero heartbeatTime means no heartbeat.
func (s *session) publishBatch(heartbeatTime time.Time) error {
	var publishing sync.WaitGroup
	errs := make([]error, len(s.targets))
	for i, t := range s.targets {
		if t.needsReset || len(t.changes) > 0 || !heartbeatTime.IsZero() {
			publishing.Go(func() {
				// The log of a closed subscription may be closed too, which is no reason to reset the others.
				if err := s.publishToTarget(t, heartbeatTime); !t.subscription.isClosed.Load() {
					errs[i] = err
				}
			})
		}
	}
	publishing.Wait()
	return errors.Join(errs...)
}

func (s *session) publishToTarget(t *target, heartbeatTime time.Time) error {
	subscription, needsReset, changes := t.subscription, t.needsReset, t.changes
	t.needsReset, t.changes = false, nil
	if t.isDetached.Load() || subscription.isClosed.Load() {
		return nil
	}
	if needsReset {
		if err := subscription.logFeed.PublishReset(); err != nil {
			return err
		}
		subscription.resetCount.Add(1)
	}
	if err := subscription.logFeed.PublishChanges(changes); err != nil {
		return err
	}
	subscription.changeCount.Add(uint64(len(changes)))
	if !heartbeatTime.IsZero() {
		_ = subscription.logFeed.PublishHeartbeat(s.ctx, heartbeatTime) // the next one replaces it
	}
	return nil
}
