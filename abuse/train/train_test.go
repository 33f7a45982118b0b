package train

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"gonum.org/v1/gonum/diff/fd"
	"gonum.org/v1/gonum/floats"

	"github.com/sluice/sluice/abuse/internal/behavior"
)

func TestLogsAreReadAsRequestsAreServed(t *testing.T) {
	log := ""
	for path, status := range map[string]int{
		"/shops/7": 200, "/shops/007/reviews": 200, "/shops/8": 404, "/shops/x": 400,
		"/shops/7/reviews/1": 404, "/shops/9": 500, "/shops/10": 429, "/other/1": 404,
	} {
		log += line("10.0.0.1", time.Unix(1e9, 0), path, status)
	}
	traffic := read(t, log+"rubbish\n")
	missed := slices.DeleteFunc(slices.Clone(traffic.requests), func(r request) bool { return !r.Missed })
	if traffic.Requests() != 4 || len(missed) != 2 || !slices.Equal(traffic.site.IDs, []int64{7}) || traffic.Unreadable != 1 {
		t.Fatalf("%+v", traffic)
	}
	if _, err := Fit(t.Context(), Config{Traffic: traffic}); err == nil || !strings.Contains(err.Error(), "longer log") {
		t.Errorf("a short log: %v", err)
	}
}

func TestHeldOutClientsGiveNoExamples(t *testing.T) {
	traffic := read(t, sampleLog())
	scored := 0
	for who, h := range traffic.mix().histories() {
		if len(h) > 0 && traffic.clients[who].heldOut {
			t.Fatalf("%v is held out", traffic.clients[who].addr)
		}
		scored += min(len(h), 1)
	}
	if scored < minOrdinary {
		t.Fatalf("only %d clients gave examples", scored)
	}
}

func TestBaselineHoldsTenAndLeaksOneInTenSeconds(t *testing.T) {
	for gap, want := range map[time.Duration]int{0: 11, 5 * time.Second: 20, 10 * time.Second: 0} {
		var bucket leakyBucket
		got := 0
		for i := 1; i <= 100 && got == 0; i++ {
			e := &behavior.Event{At: int64(i) * int64(gap), ID: uint64(i), Missed: true}
			if first, repeat := bucket.overflows(e), bucket.overflows(e); first || repeat {
				got = i
			}
		}
		if got != want {
			t.Errorf("a miss every %v overflows at %d, want %d", gap, got, want)
		}
	}
}

func TestGradientIsTheSlopeOfTheLoss(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	o := &objective{rows: []row{{weight: 1}, {weight: 2, bad: true}}, gradient: make([]float64, numParams)}
	params := make([]float64, numParams)
	for _, numbers := range [][]float64{params, o.rows[0].x[:], o.rows[1].x[:]} {
		for i := range numbers {
			numbers[i] = r.NormFloat64() / 2
		}
	}
	want := fd.Gradient(nil, func(p []float64) float64 { return o.at(p).loss }, params, nil)
	if got := o.at(params).gradient; !floats.EqualApprox(got, want, 1e-5) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func TestAReportSaysWhenTheModelIsNoBetter(t *testing.T) {
	idle := `{"sluice_model":1,"inputs":[{"feature":"gap","scale":1}],"units":[{"weights":[0]}],"threshold":1}`
	report, err := Evaluate(t.Context(), Trial{Model: []byte(idle), Traffic: read(t, sampleLog())})
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"does not beat the plain miss budget", "attacks are simulated", "log is unlabelled"} {
		if !strings.Contains(report.String(), want) {
			t.Errorf("no %q in:\n%v", want, report)
		}
	}
}

func TestListsOfBadClients(t *testing.T) {
	const plain = "10.9.0.1\n10.9.0.2\n"
	log := sampleLog()
	for _, list := range []string{
		plain,
		"\ufeff10.9.0.1\r\n\r\n10.9.0.2",
		"# scanners\n10.9.0.1 # like 10.9.0.3\n::ffff:10.9.0.2\n",
		"address;note\n\"10.9.0.1\";seen twice\n10.9.0.2/32;\n",
	} {
		if n, err := read(t, log).MarkBad(strings.NewReader(list)); n != 2 || err != nil {
			t.Errorf("%q: %d listed, %v", list, n, err)
		}
	}
	traffic := read(t, log)
	for list, want := range map[string]string{
		"":                     "no address",
		"10.9.0.1":             "1 of the logs' clients",
		plain + "10.9.0.256":   "line 3",
		"10.9.0\n" + plain:     "line 1",
		"10.9.0.1, 10.9.0.2":   "more than one address",
		"10.9.0.1\r10.9.0.2\r": "carriage return",
	} {
		if _, err := traffic.MarkBad(strings.NewReader(list)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", list, err, want)
		}
	}
}
