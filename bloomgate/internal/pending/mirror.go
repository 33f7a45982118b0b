package pending

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/bloomgate/internal/filter"
	"github.com/sluice/sluice/bloomgate/internal/wake"
	"github.com/sluice/sluice/changelog"
	"github.com/sluice/sluice/internal/logkeys"
)

const (
	// How long the instances of a new epoch get to upload what they hold.
	gatherPeriod = time.Second
	// The interval between uploads that nobody waits for.
	uploadInterval = 50 * time.Millisecond
	retryInterval  = 500 * time.Millisecond
	// The longest that a write waits for its upload. It is in the log by then in any case.
	flushTimeout = 150 * time.Millisecond
)

// mirror synchronizes a set with the shared copy in Redis.
//
// Every instance uploads all that it receives, and records the point in the log up to which it has.
// One that joins downloads the copy and replays the log from there, so it does not matter whose
// uploads are in flight. In a new epoch there is no such point: all upload, wait, and download.
type mirror struct {
	copy                    redisCopy
	log                     *changelog.Log
	workSignal, flushSignal wake.Signal
	isFailing               atomic.Bool
	warning                 rate.Sometimes
	publishers              sync.WaitGroup

	mu         sync.Mutex
	resetCount int
	isComplete bool          // the set has every ID that other instances have
	uploaded   chan struct{} // closed when the next upload to begin has ended

	// Used by run only.
	gatherReset      int // the reset that gatherStart belongs to
	gatherStart      time.Time
	wasEverComplete  bool
	requestedUploads bool
}

func newMirror(set *idSet, log *changelog.Log) *mirror {
	res := log.Resource()
	key := logkeys.For(res.Prefix(), res.Name()).Named("learnt:1")
	m := &mirror{copy: redisCopy{set: set, delta: set.newDelta(), redis: res.Redis().Direct, key: key},
		log: log, workSignal: wake.New(), flushSignal: wake.New(),
		warning: rate.Sometimes{Interval: time.Minute}, uploaded: make(chan struct{})}
	m.handleReset()
	return m
}

// handleReset notes that changes were missed.
func (m *mirror) handleReset() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.resetCount, m.isComplete = m.resetCount+1, false
	m.setLacksRemoteIDs(true)
	m.workSignal.Send()
}

func (m *mirror) setLacksRemoteIDs(lacksIDs bool) {
	m.copy.set.filters.UpdateState(func(state *filter.State) { state.LacksRemoteIDs = lacksIDs })
}

// flushChanges waits briefly until all that the set holds is in Redis.
func (m *mirror) flushChanges() {
	if m.isFailing.Load() {
		return
	}
	m.mu.Lock()
	uploaded := m.uploaded
	m.mu.Unlock()
	m.workSignal.Send()
	m.flushSignal.Send()
	select {
	case <-uploaded:
	case <-time.After(flushTimeout):
	}
}

// run does the mirror's work until ctx ends.
func (m *mirror) run(ctx context.Context) {
	defer m.publishers.Wait()
	defer m.isFailing.Store(true)
	for idle := time.Duration(0); m.workSignal.Wait(ctx, idle); {
		isComplete, err := m.syncOnce(ctx)
		if ctx.Err() != nil {
			break
		}
		m.isFailing.Store(err != nil)
		interval := uploadInterval
		if err != nil {
			interval = retryInterval
			m.warning.Do(func() {
				m.log.Resource().Logger().Warn("sluice: cannot replicate pending IDs through Redis", "error", err)
			})
		}
		if idle = 0; isComplete && err == nil {
			idle = wake.Never
		}
		m.flushSignal.Wait(ctx, interval)
	}
	if !m.isFailing.Load() {
		last, cancel := context.WithTimeout(context.WithoutCancel(ctx), callTimeout)
		defer cancel()
		_, _ = m.copy.uploadChanges(last, changelog.Position{}) // no retry is possible after shutdown
	}
}

var errNotJoined = errors.New("no connection to Redis has been established")

func (m *mirror) syncOnce(ctx context.Context) (isComplete bool, err error) {
	// In this order: the set has received everything up to at, and any reset before it.
	at, joined := m.log.Position()
	m.mu.Lock()
	resetCount, isComplete, uploaded := m.resetCount, m.isComplete, m.uploaded
	m.uploaded = make(chan struct{})
	m.mu.Unlock()

	var upTo changelog.Position
	if isComplete {
		upTo = at
	}
	var restored []string
	if err = errNotJoined; joined {
		restored, err = m.copy.uploadChanges(ctx, upTo)
	}
	close(uploaded)
	if len(restored) > 0 {
		// An instance may have joined while the copy was without them.
		m.publishers.Go(func() { _ = m.log.Changed(ctx, restored...) })
	}
	if err != nil || isComplete {
		return isComplete, err
	}
	if caughtUp, err := m.catchUp(ctx, at, resetCount); !caughtUp {
		return false, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.resetCount == resetCount {
		m.isComplete, m.wasEverComplete = true, true
		m.setLacksRemoteIDs(false)
	}
	return false, nil // the next step records the position
}

func (m *mirror) catchUp(ctx context.Context, at changelog.Position, resetCount int) (bool, error) {
	if m.copy.wasCreated && !m.wasEverComplete && !m.requestedUploads {
		// There was no copy, and idle instances do not know it. A new epoch makes them upload.
		m.requestedUploads = true
		return false, m.log.ChangedAll(ctx)
	}
	if m.gatherReset != resetCount {
		m.gatherReset, m.gatherStart = resetCount, time.Now()
	}
	from, _, err := m.copy.readHeader(ctx)
	if err != nil {
		return false, err
	}
	gathered := time.Since(m.gatherStart) > gatherPeriod && m.log.Sure(m.log.Resource().Now())
	if from.Epoch != at.Epoch && !gathered {
		return false, nil
	}
	if err := m.copy.downloadRecords(ctx); err != nil {
		return false, err
	}
	if err = m.log.Replay(ctx, from, m.copy.set.applyChanges); !errors.Is(err, changelog.ErrGone) {
		return err == nil, err
	}
	if now, _ := m.log.Position(); gathered && from.Epoch == now.Epoch {
		m.copy.set.markDropped() // the log was trimmed past entries that no gate had uploaded
	}
	return gathered, nil
}
