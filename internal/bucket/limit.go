package bucket

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const (
	maxCount = 1_000_000_000
	day      = 24 * time.Hour
	// Times are nanoseconds in an int64, with room to add a few spans.
	maxSpan = 3660 * day
)

// Limit is a rate with a burst. The zero Limit means no limit.
type Limit struct {
	// Count requests are allowed in every Per.
	Count int
	Per   time.Duration
	// Burst is how many requests may come at once after a pause. Zero means Count.
	Burst int
}

var (
	limitForm = regexp.MustCompile(`^(\d+)\s*/\s*([\d.]*)\s*([a-zµ][a-zµ\d.]*)(?:[\s,]+burst\s+(\d+))?$`)

	units = map[string]time.Duration{
		"s": time.Second, "sec": time.Second, "second": time.Second, "seconds": time.Second,
		"m": time.Minute, "min": time.Minute, "minute": time.Minute, "minutes": time.Minute,
		"h": time.Hour, "hour": time.Hour, "hours": time.Hour,
		"d": day, "day": day, "days": day,
	}
)

// ParseLimit reads a limit such as "100/s", "600/m", "17/30s" or "100/s burst 20".
func ParseLimit(text string) (Limit, error) {
	malformed := fmt.Errorf(`%q is not a rate: write a whole count and a period, as in "100/s", "600/m", "17/30s" or "100/s burst 20"`, text)
	parts := limitForm.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if parts == nil {
		return Limit{}, malformed
	}
	per, ok := parsePeriod(parts[2], parts[3])
	if !ok {
		return Limit{}, malformed
	}
	// The digits can only overflow, and Atoi then returns a number that Check refuses.
	count, _ := strconv.Atoi(parts[1])
	burst, _ := strconv.Atoi(cmp.Or(parts[4], "0"))
	if parts[4] != "" && burst == 0 {
		return Limit{}, fmt.Errorf("rate %q: a burst of 0 would refuse everything; use 1 or more", text)
	}
	l := Limit{Count: count, Per: per, Burst: burst}
	if err := l.Check(); err != nil {
		return Limit{}, fmt.Errorf("rate %q: %w", text, err)
	}
	return l, nil
}

func parsePeriod(number, unit string) (time.Duration, bool) {
	length, named := units[unit]
	if !named {
		per, err := time.ParseDuration(number + unit)
		return per, err == nil
	}
	n, err := strconv.ParseFloat(cmp.Or(number, "1"), 64)
	return time.Duration(min(n*float64(length)+0.5, float64(2*maxSpan))), err == nil
}

// Check says why l cannot be enforced. It refuses the zero Limit too.
func (l Limit) Check() error {
	switch {
	case l.Count < 1 || l.Count > maxCount:
		return fmt.Errorf("the count is %d: use 1 to %d", l.Count, maxCount)
	case l.Per < time.Millisecond || l.Per > 366*day:
		return fmt.Errorf("the period is %v: use 1ms to 366 days", l.Per)
	case l.Burst < 0 || l.Burst > maxCount:
		return fmt.Errorf("the burst is %d: use 1 to %d, or leave it out for the count", l.Burst, maxCount)
	case l.interval() == 0:
		return fmt.Errorf("%d in %v is too fast: use at most %d a second", l.Count, l.Per, maxCount)
	case int64(l.Size()) > int64(maxSpan)/l.interval():
		return fmt.Errorf("a burst of %d would take over ten years to refill: lower it", l.Burst)
	}
	return nil
}

// Size returns the burst in effect.
func (l Limit) Size() int { return cmp.Or(l.Burst, l.Count) }

// WithBurst returns l with another burst.
func (l Limit) WithBurst(burst int) Limit {
	l.Burst = burst
	return l
}

// String returns the form that ParseLimit reads.
func (l Limit) String() string {
	per := l.Per.String()
	for _, unit := range []string{"s", "m", "h", "d"} {
		if length := units[unit]; l.Per == length {
			per = unit
		} else if l.Per > length && l.Per%length == 0 {
			per = fmt.Sprintf("%d%s", l.Per/length, unit)
		}
	}
	if l.Size() != l.Count {
		return fmt.Sprintf("%d/%s burst %d", l.Count, per, l.Burst)
	}
	return fmt.Sprintf("%d/%s", l.Count, per)
}

// interval is the nanoseconds in which one token comes back.
func (l Limit) interval() int64 { return int64(l.Per) / int64(l.Count) }
