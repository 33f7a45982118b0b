package report

import (
	"strings"
	"testing"
)

func TestSeriesShowsMedianAndSpread(t *testing.T) {
	for want, series := range map[string]Series{
		"n/a":                    nil,
		"0":                      {0},
		"0.00123":                {0.001234},
		"2.00 (1.00 to 90.0)":    {90, 1, 2},
		"61500 (59000 to 67000)": {67000, 59000, 61000, 62000},
		"3.00 (2.00 to 4.00)":    Series{20, 40, 90}.Over(Series{10, 10, 30}),
		"-5.00 (-10.0 to 0)":     {-10, 0},
		"0.500 (0.250 to 0.750)": Series{1, 3}.Over(Series{4, 4}),
	} {
		if got := series.Spread(); got != want {
			t.Errorf("%v is shown as %q, want %q", []float64(series), got, want)
		}
	}
}

func TestJudge(t *testing.T) {
	for _, c := range []struct {
		bound  Bound
		series Series
		want   string
	}{
		{Bound{AtLeast: 2}, Series{1, 2, 3}, "met"},
		{Bound{AtLeast: 2}, Series{1, 1.99, 30}, "**missed**"},
		{Bound{AtMost: 0.15}, Series{0}, "met"},
		{Bound{AtMost: 0.15}, Series{0.2}, "**missed**"},
		{Bound{AtMost: 0.15}, Series{1}.Over(nil), None},
		{Bound{}, Series{1}, ""},
	} {
		if _, got := c.bound.Judge(c.series); got != c.want {
			t.Errorf("%+v on %v: %q, want %q", c.bound, []float64(c.series), got, c.want)
		}
	}
}

func TestTableLinesUp(t *testing.T) {
	var text strings.Builder
	Table{{"µs", "Who"}, {"1", "nginx"}}.Print(&text)
	if want := "| µs  | Who   |\n| --- | ----- |\n| 1   | nginx |\n\n"; text.String() != want {
		t.Errorf("got\n%swant\n%s", &text, want)
	}
}
