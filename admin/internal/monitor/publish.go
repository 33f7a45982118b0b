package monitor

import (
	"context"
	_ "embed"
	"encoding/json"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/sluice/sluice/middleware"
)

const (
	maxInstances = 256
	maxEntries   = maxInstances * int(spanSteps)
	// liveFor is how long an instance stays in the list after it last published.
	liveFor = 4 * Step
)

//go:embed lua/publish.lua
var publishSource string

var publishScript = redis.NewScript(publishSource)

// Instance is one process of the fleet.
type Instance struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Started time.Time `json:"started"`
}

// report is an instance's present state. Its resources are keyed by fleet name.
type report struct {
	Instance
	Through   step                      `json:"through"`
	Resources map[string]resourceReport `json:"resources"`
}

type resourceReport struct {
	Latest  point   `json:"latest"`
	Traffic Traffic `json:"traffic"`
}

func (r *recorder) report(last step) resourceReport {
	return resourceReport{r.history[last], r.sampler.traffic(r.source.Resource.Name(), (last - spanSteps).end())}
}

// fleetKeys share a hash tag, and carry the version of their format.
func fleetKeys(res *middleware.Resource) []string {
	base := res.Prefix() + ":admin:v1:{" + res.Prefix() + "}:"
	return []string{base + "points", base + "reports", base + "seen"}
}

// carrier returns the resource whose Redis carries all reports, so that more resources make no
// more calls. It is nil without Redis. m.mu is held.
func (m *Monitor) carrier() *middleware.Resource {
	for _, r := range m.recorders {
		if r.source.Resource.Redis() != nil {
			return r.source.Resource
		}
	}
	return nil
}

// publish sends the report and every point that Redis has not confirmed, in one call. Readers
// skip points that they get twice.
func (m *Monitor) publish(ctx context.Context) {
	m.mu.Lock()
	res := m.carrier()
	if res == nil || !res.Redis().Up() {
		m.mu.Unlock()
		return
	}
	own := report{Instance: m.self, Through: m.recorded, Resources: make(map[string]resourceReport)}
	unsent := make(map[string]history)
	for _, r := range m.recorders {
		name := r.fleetName()
		if name == "" {
			continue
		}
		own.Resources[name], unsent[name] = r.report(m.recorded), make(history)
		for at, p := range r.history {
			if at > m.published {
				unsent[name][at] = p
			}
		}
	}
	m.mu.Unlock()

	// Recorded points never change, and neither value holds anything that fails to encode.
	points, _ := json.Marshal(unsent)
	state, _ := json.Marshal(own)
	ctx, cancel := context.WithTimeout(ctx, m.timeout)
	defer cancel()
	err := publishScript.Run(ctx, res.Redis().Direct, fleetKeys(res),
		m.self.ID, points, state, liveFor.Milliseconds(), Span.Milliseconds(), maxInstances, maxEntries).Err()
	if err == nil { // a failure shows in the resource's Redis figures
		m.mu.Lock()
		m.published = own.Through
		m.mu.Unlock()
	}
}
