package shed

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/internal/setting"
	"github.com/sluice/sluice/middleware"
)

// Config says how much the origin may be asked to do at once. Set MaxInFlight, Breaker or both.
type Config struct {
	// Resource says which requests Handler guards. Nil means every request.
	Resource *middleware.Resource
	// MaxInFlight caps this instance's requests in the origin. The size of the database's
	// connection pool is a good start. Zero means no cap.
	MaxInFlight int `key:"max_in_flight"`
	// Queue is how many more requests may wait for a slot. Zero means MaxInFlight; -1 means none.
	Queue int `key:"queue" zero:"none"`
	// MaxWait is the longest that a request waits for a slot. Zero means 100ms.
	MaxWait time.Duration `key:"max_wait"`
	// Adaptive lowers the cap below MaxInFlight while a higher one only makes the origin slower.
	Adaptive bool `key:"adaptive"`
	// Breaker stops calling an origin that mostly fails. Nil means no breaker.
	Breaker *Breaker `key:"breaker"`
	// Shadow counts what would be stopped. It stops and delays nothing.
	Shadow bool `key:"shadow"`
}

// Breaker says when the origin counts as failing. A failure is a panic or a 5xx other than 501
// and 505, unless the client had hung up.
type Breaker struct {
	// FailureRatio is the share of failures that opens the breaker. Zero means 0.5.
	FailureRatio float64 `key:"failure_ratio"`
	// MinRequests is how many responses Window must hold before the ratio is evaluated. Zero means 20.
	MinRequests int `key:"min_requests"`
	// Window is how long responses are remembered. Zero means 10s.
	Window time.Duration `key:"window"`
	// OpenFor is how long requests are refused before a few are tried. Zero means 5s.
	OpenFor time.Duration `key:"open_for"`
}

const maxRequests = 1_000_000

func (c Config) withDefaults() (Config, error) {
	switch {
	case c.MaxInFlight == 0 && (c.Breaker == nil || c.Adaptive || c.Queue != 0 || c.MaxWait != 0):
		return c, setting.Errorf("MaxInFlight", "it is not set; give the most requests that the origin may work on at once, such as 64")
	case c.Queue < -1:
		return c, setting.Errorf("Queue", "%d is invalid; use -1 for no queue", c.Queue)
	}
	c.Queue, c.MaxWait = max(cmp.Or(c.Queue, c.MaxInFlight), 0), cmp.Or(c.MaxWait, 100*time.Millisecond)
	err := cmp.Or(
		setting.CheckRange("MaxInFlight", c.MaxInFlight, 0, maxRequests),
		setting.CheckMaximum("Queue", c.Queue, maxRequests),
		setting.CheckMinimum("MaxWait", c.MaxWait, time.Millisecond))
	if err != nil || c.Breaker == nil {
		return c, err
	}
	b, err := c.Breaker.withDefaults()
	c.Breaker = &b
	return c, setting.Nest("Breaker", err)
}

func (b Breaker) withDefaults() (Breaker, error) {
	b.FailureRatio, b.MinRequests = cmp.Or(b.FailureRatio, 0.5), cmp.Or(b.MinRequests, 20)
	b.Window, b.OpenFor = cmp.Or(b.Window, 10*time.Second), cmp.Or(b.OpenFor, 5*time.Second)
	return b, cmp.Or(
		setting.CheckRange("FailureRatio", b.FailureRatio, 0, 1),
		setting.CheckMinimum("MinRequests", b.MinRequests, 1),
		setting.CheckMinimum("Window", b.Window, 10*time.Millisecond),
		setting.CheckMinimum("OpenFor", b.OpenFor, time.Millisecond))
}
