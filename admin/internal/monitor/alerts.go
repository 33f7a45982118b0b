package monitor

import "time"

// Alert is one alert that is firing.
type Alert struct {
	Name     string `json:"name"`
	Resource string `json:"resource"`
	Severity string `json:"severity"`
	Summary  string `json:"summary"`
	// Since is when the condition began to hold, as far as the history goes back.
	Since time.Time `json:"since"`
}

// alertRule is one rule of docs/alerts.yml. A test runs both on the same traffic.
type alertRule struct {
	name, severity, summary string
	wait                    time.Duration
	holds                   func(h history, at step) bool
}

// TargetMargin is how many times its target a filter's false-positive rate must be to count as
// over it. A new filter with no headroom lands near its target, on either side.
const TargetMargin = 1.25

const (
	recently = time.Minute
	// The baseline ends as long ago as it lasts, so that a flood does not at once become part of it.
	baseline = 5 * time.Minute
	warmUp   = 5 * time.Minute
)

var alertRules = []alertRule{
	{"SluiceCacheMissesHigh", "warning", "Over 30% of cache lookups miss.", 5 * time.Minute, func(h history, at step) bool {
		lookups := h.rate(at, recently, cacheHits, cacheMisses)
		return ranFor(h, at, warmUp) && keepsAnswers(h, at) && lookups > 5 && h.rate(at, recently, cacheMisses) > 0.3*lookups
	}},
	{"SluiceAbsentEntriesHigh", "warning", "Over 20% of cache entries are for absent IDs.", 5 * time.Minute, func(h history, at step) bool {
		absent := h[at][absentEntries]
		return keepsAnswers(h, at) && absent > 100 && absent > 0.2*(absent+h[at][presentEntries]) && h.rate(at, recently, cacheHits, cacheMisses) > 0
	}},
	{"SluiceOriginRateUp", "warning", "The origin's request rate is over 50% above its recent level.", time.Minute, func(h history, at step) bool {
		rate := h.rate(at, recently, atOrigin...)
		return ranFor(h, at, 2*baseline) && rate > 5 && rate > 1.5*h.rate(at-stepsIn(baseline), baseline, atOrigin...)
	}},
	{"SluiceOriginAbsentJump", "critical", "The share of origin requests for absent IDs has jumped by over 20 points.", time.Minute, func(h history, at step) bool {
		absentShare := func(last step, window time.Duration) float64 {
			return share(h.rate(last, window, originAbsent), h.rate(last, window, atOrigin...))
		}
		return ranFor(h, at, 2*baseline) && h.rate(at, recently, originAbsent) > 5 &&
			absentShare(at, recently) > absentShare(at-stepsIn(baseline), baseline)+0.2
	}},
	{"SluiceFilterOverTarget", "warning", "The filter is over its false-positive target.", 5 * time.Minute, anyInstance(overTarget)},
	{"SluiceFalseAbsent", "critical", "The gate had evidence for a 404 on an ID that exists.", 0, func(h history, at step) bool {
		return h.rate(at, baseline, falseAbsent) > 0
	}},
	{"SluiceUnsure", "critical", "An instance is unsure, so it answers no 404 from memory.", time.Minute, anyInstance(unsure)},
	{"SluiceRedisDown", "critical", "An instance cannot reach Redis.", 30 * time.Second, anyInstance(redisDown)},
}

func ranFor(h history, at step, d time.Duration) bool { return h[at-stepsIn(d)][running] > 0 }

// keepsAnswers is false for a cache of absent IDs alone, in which every real ID is a miss.
func keepsAnswers(h history, at step) bool { return h[at][presentEntries] > 0 }

func anyInstance(state measure) func(history, step) bool {
	return func(h history, at step) bool { return h[at][state] > 0 }
}

func firing(resource string, h history, last step) []Alert {
	var alerts []Alert
	for _, rule := range alertRules {
		first := last + 1
		for first > last-spanSteps && rule.holds(h, first-1) {
			first--
		}
		if last-first >= stepsIn(rule.wait) {
			alerts = append(alerts, Alert{rule.name, resource, rule.severity, rule.summary, first.end()})
		}
	}
	return alerts
}
