// Package monitor keeps what the dashboard shows: the recent history of each resource, its hot
// keys and rejections, the alerts, and the sum of all these over the fleet.
package monitor

import (
	"context"
	"crypto/rand"
	"slices"
	"sync"
	"time"
)

// Monitor records this instance's resources. Its memory is fixed for each resource.
type Monitor struct {
	self    Instance
	now     func() time.Time
	timeout time.Duration // of one exchange with Redis
	peers   peers

	stop context.CancelFunc
	work sync.WaitGroup

	mu        sync.Mutex
	recorders []*recorder
	recorded  step // the last step in the history
	published step // the last step that Redis has confirmed
}

// Start returns a running monitor for the instance called name.
func Start(name string) *Monitor {
	m := newMonitor(name, time.Now)
	var ctx context.Context
	ctx, m.stop = context.WithCancel(context.Background())
	m.work.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(time.Until(stepAt(time.Now()).end())):
				m.tick(ctx)
			}
		}
	})
	return m
}

func newMonitor(name string, now func() time.Time) *Monitor {
	return &Monitor{self: Instance{ID: rand.Text(), Name: cut(name), Started: now()}, now: now, timeout: time.Second, stop: func() {}, recorded: stepAt(now()) - 1}
}

// SetSources replaces the resources. Those that keep their name keep their history.
func (m *Monitor) SetSources(sources []Source) {
	m.mu.Lock()
	defer m.mu.Unlock()
	old := m.recorders
	m.recorders = nil
	for _, source := range sources {
		i := slices.IndexFunc(old, func(r *recorder) bool { return r.source.Resource.Name() == source.Resource.Name() })
		if i < 0 {
			m.recorders = append(m.recorders, newRecorder(source))
			continue
		}
		old[i].replace(source)
		m.recorders = append(m.recorders, old[i])
		old = slices.Delete(old, i, i+1)
	}
	for _, r := range old {
		r.unwatch()
	}
}

// Close stops the monitor. The fleet stops listing this instance a few steps later.
func (m *Monitor) Close() {
	m.stop()
	m.work.Wait()
	m.SetSources(nil)
}

func (m *Monitor) tick(ctx context.Context) {
	m.mu.Lock()
	last := stepAt(m.now()) - 1
	if last == m.recorded {
		m.mu.Unlock()
		return
	}
	for _, r := range m.recorders {
		r.record(min(m.recorded+1, last), last) // the clock may have been set back
	}
	m.recorded = last
	m.mu.Unlock()
	m.publish(ctx)
}
