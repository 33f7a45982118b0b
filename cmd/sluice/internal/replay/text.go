package replay

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

const maxShown = 10

var english = message.NewPrinter(language.English)

func formatCount(n int64) string { return english.Sprint(n) }

func formatShare(part, whole int64) string {
	return fmt.Sprintf("%.1f%%", 100*float64(part)/float64(max(whole, 1)))
}

// escapeControls escapes the characters in log text that could control a terminal or reorder text.
func escapeControls(text string) string {
	quoted := strconv.Quote(text)
	return quoted[1 : len(quoted)-1]
}

// WriteText writes the report for people.
func (r *Report) WriteText(out io.Writer) error {
	var text strings.Builder
	w := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) } // into memory

	line("Replayed %s requests, from %s to %s.", formatCount(r.Requests), r.From.Format(time.RFC3339), r.To.Format(time.RFC3339))
	line("\nServed by the site, but would be refused: %s (%s)", formatCount(r.RefusedButServed), formatShare(r.RefusedButServed, r.Requests))
	for i, v := range r.RefusedClients {
		if i == 0 {
			line("  CLIENT\tLAYER\tREQUESTS\tFIRST")
		} else if i == maxShown {
			line("  and others; --json lists up to %d", maxListed)
			break
		}
		line("  %s\t%s/%s\t%8s\t%s  %.60s", escapeControls(v.Client), v.Layer, v.Reason, formatCount(v.Requests), v.First.Format(time.RFC3339), escapeControls(v.Example))
	}

	line("\nWhere requests would end\n  RESOURCE\tLAYER\t%11s\t SHARE\tREFUSED BUT SERVED", "REQUESTS")
	for _, o := range r.Outcomes {
		line("  %s\t%s/%s\t%11s\t%6s\t%18s", o.Resource, o.Layer, o.Reason, formatCount(o.Requests), formatShare(o.Requests, r.Requests), formatCount(o.RefusedButServed))
	}

	line("\nLoad on the origin\t%11s\t%11s", "BEFORE", "AFTER")
	for _, row := range r.listLoadRows() {
		line("  %s\t%11s\t%11s", row.Label, formatCount(row.Before), formatCount(row.After))
	}

	if len(r.SuggestedLimits) > 0 {
		line("\nLimits that would have spared 99.9%% of clients")
	}
	for _, s := range r.SuggestedLimits {
		about := ""
		if s.Sampled {
			about = "about "
		}
		line("  %s\t%s: %s\t(of %s%s)", s.Resource, s.Key, strings.Join(s.Limits, ", or "), about, formatCount(s.Clients))
	}

	line("\nNotes")
	for _, note := range r.Notes {
		line("  - %s", note)
	}
	_ = w.Flush() // into memory
	_, err := io.WriteString(out, text.String())
	return err
}
