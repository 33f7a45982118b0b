package behavior

// A model file names the features that it reads. So a name keeps its meaning for good: a changed
// definition needs a new name, beside the old.
const (
	requests = iota
	activeMinutes
	gap
	gapJitter
	distinctShare
	missShare
	loneMisses
	loneMissMinutes
	rareShare
	order
	orderedRun
	step

	// NumFeatures is the length of Features.
	NumFeatures
)

// Features describes a profile, with counts as people read them.
type Features [NumFeatures]float32

// Names holds the name of each feature.
var Names = [NumFeatures]string{
	requests:        "requests",
	activeMinutes:   "active_minutes",
	gap:             "gap",
	gapJitter:       "gap_jitter",
	distinctShare:   "distinct_share",
	missShare:       "miss_share",
	loneMisses:      "lone_misses",
	loneMissMinutes: "lone_miss_minutes",
	rareShare:       "rare_share",
	order:           "order",
	orderedRun:      "ordered_run",
	step:            "step",
}

var counts = [...]int{requests, activeMinutes, loneMisses, loneMissMinutes, orderedRun}

// Features returns the profile's features.
func (p *Profile) Features() Features {
	return Features{
		requests:        p.requests,
		activeMinutes:   p.minutes,
		gap:             share(p.gaps, p.requests),
		gapJitter:       share(p.jitter, p.requests),
		distinctShare:   share(p.distinct, p.requests),
		missShare:       share(p.misses, p.distinct),
		loneMisses:      p.loneMisses,
		loneMissMinutes: p.missMinutes,
		rareShare:       share(p.rare, p.distinct-p.misses),
		order:           share(abs(2*p.ups-p.steps), p.steps),
		orderedRun:      p.run,
		step:            share(p.stepBits, p.steps),
	}
}

// Inputs returns f as a model reads it, with counts on a log scale.
func (f Features) Inputs() Features {
	for _, i := range counts {
		f[i] = bitsIn(f[i])
	}
	return f
}

func share(part, whole float32) float32 { return part / max(whole, 1) }
