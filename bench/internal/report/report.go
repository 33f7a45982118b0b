// Package report turns rounds of measurements into Markdown.
package report

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"
)

// None stands for a figure that there is not.
const None = "n/a"

// Series is one figure from each round. It is empty if the runs were not valid.
type Series []float64

// Median is NaN for an empty series.
func (s Series) Median() float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(s))
	return (sorted[len(s)/2] + sorted[(len(s)-1)/2]) / 2
}

// With combines two series round by round, so that a slow spell of the machine, which both met,
// cancels out. The result is empty if either is.
func (s Series) With(other Series, combine func(a, b float64) float64) Series {
	out := make(Series, min(len(s), len(other)))
	for i := range out {
		out[i] = combine(s[i], other[i])
	}
	return out
}

// Over divides s by other, round by round.
func (s Series) Over(other Series) Series {
	return s.With(other, func(a, b float64) float64 { return a / b })
}

// String returns the median.
func (s Series) String() string { return Number(s.Median()) }

// Spread returns the median, with the lowest and highest round.
func (s Series) Spread() string {
	if len(s) < 2 {
		return s.String()
	}
	return fmt.Sprintf("%v (%s to %s)", s, Number(slices.Min(s)), Number(slices.Max(s)))
}

// Number writes x with three significant digits, or as a whole number if it has more.
func Number(x float64) string {
	switch {
	case math.IsNaN(x) || math.IsInf(x, 0):
		return None
	case x == 0:
		return "0"
	}
	decimals := 2 - int(math.Floor(math.Log10(math.Abs(x))))
	return strconv.FormatFloat(x, 'f', min(max(decimals, 0), 5), 64)
}

// Bound is a target. Its zero value is no target.
type Bound struct{ AtLeast, AtMost float64 }

// Judge returns the target in words, and whether the median of s meets it.
func (b Bound) Judge(s Series) (target, verdict string) {
	x := s.Median()
	var met bool
	switch {
	case b.AtLeast != 0:
		target, met = fmt.Sprint("at least ", b.AtLeast), x >= b.AtLeast
	case b.AtMost != 0:
		target, met = fmt.Sprint("at most ", b.AtMost), x <= b.AtMost
	default:
		return "", ""
	}
	switch {
	case math.IsNaN(x):
		return target, None
	case met:
		return target, "met"
	}
	return target, "**missed**"
}

// Table is a Markdown table whose first row is its header.
type Table [][]string

// Add appends a row.
func (t *Table) Add(cells ...string) { *t = append(*t, cells) }

// Print writes the table with its columns lined up, unless it has only a header.
func (t Table) Print(w io.Writer) {
	if len(t) < 2 {
		return
	}
	rule := make([]string, len(t[0]))
	for i := range rule {
		width := 3
		for _, row := range t {
			width = max(width, utf8.RuneCountInString(row[i]))
		}
		rule[i] = strings.Repeat("-", width)
	}
	var text strings.Builder
	for _, row := range slices.Concat(t[:1], Table{rule}, t[1:]) {
		for i, cell := range row {
			fmt.Fprintf(&text, "| %-*s ", len(rule[i]), cell)
		}
		text.WriteString("|\n")
	}
	_, _ = fmt.Fprintln(w, text.String())
}
