package workload

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/sluice/sluice/bench/internal/shop"
)

// Leeway says which answers a contender may give beyond the exact ones.
type Leeway struct {
	// Constant is for a server that answers 200, with one body, whatever it is asked.
	Constant bool
	// Unsure allows 429 and 503 for an absent ID, as is right while Redis is away.
	Unsure bool
	// Rate is the limit that a flood is held to. Zero means shop.Rate.
	Rate int
}

// Tally counts the answers of a run.
type Tally struct {
	Total int
	// Limited and Unsure are the 429s and 503s that were in order.
	Limited, Unsure int
	// Refused are the other 429s and 503s.
	Refused int
	// Wrong are all other faults: a false 404, another shop's body, a 500.
	Wrong int
	// FirstRefused and FirstWrong describe one of each.
	FirstRefused, FirstWrong string
}

// Count judges the status given to r.
func (t *Tally) Count(w *Workload, leeway Leeway, r Request, status int) {
	t.Total++
	want := [...]int{Present: http.StatusOK, Absent: http.StatusNotFound, Write: http.StatusNoContent}[r.Kind]
	if leeway.Constant {
		want = http.StatusOK
	}
	describe := func() string { return fmt.Sprintf("%d for shop %d, not %d", status, r.Shop, want) }
	switch {
	case status == want:
	case status == http.StatusTooManyRequests && w.Senders == One:
		t.Limited++
	case (status == http.StatusServiceUnavailable || status == http.StatusTooManyRequests) && r.Kind == Absent && leeway.Unsure:
		t.Unsure++
	case status == http.StatusTooManyRequests, status == http.StatusServiceUnavailable:
		if t.Refused++; t.Refused == 1 {
			t.FirstRefused = describe()
		}
	default:
		t.Fault(describe)
	}
}

// Fault counts a wrong answer.
func (t *Tally) Fault(describe func() string) {
	if t.Wrong++; t.Wrong == 1 {
		t.FirstWrong = describe()
	}
}

// Add counts other's answers too.
func (t *Tally) Add(other Tally) {
	if t.Refused == 0 {
		t.FirstRefused = other.FirstRefused
	}
	if t.Wrong == 0 {
		t.FirstWrong = other.FirstWrong
	}
	t.Total += other.Total
	t.Limited += other.Limited
	t.Unsure += other.Unsure
	t.Refused += other.Refused
	t.Wrong += other.Wrong
}

// Check returns an error unless the run's answers make it worth a figure. One stray refusal in a
// thousand is let by, since it cannot move a figure; a wrong answer never is.
func (t *Tally) Check(w *Workload, leeway Leeway, took time.Duration) error {
	switch {
	case t.Wrong > 0:
		return fmt.Errorf("%d wrong answers in %d, such as %s", t.Wrong, t.Total, t.FirstWrong)
	case t.Total == 0:
		return errors.New("no answers")
	case t.Refused*1000 > t.Total:
		return fmt.Errorf("%d needless refusals in %d, such as %s", t.Refused, t.Total, t.FirstRefused)
	case w.Senders != One || leeway.Constant:
		return nil
	}
	// The bounds allow for a full bucket, for tokens leased before the run, and for fixed windows.
	rate := float64(cmp.Or(leeway.Rate, shop.Rate))
	least, most := int(rate*(took.Seconds()-1)/2), int(rate*(took.Seconds()+3))
	if admitted := t.Total - t.Limited; admitted < least || admitted > most {
		return fmt.Errorf("the limit let %d requests through, not %d to %d", admitted, max(least, 0), most)
	}
	return nil
}
