package replay

import (
	_ "embed"
	"fmt"
	"html/template"
	"io"
	"time"
)

//go:embed report.html
var reportTemplate string

// WriteHTML writes the report as one HTML file that has no scripts and loads nothing.
// html/template escapes all text from the log.
func (r *Report) WriteHTML(out io.Writer) error {
	page, err := template.New("report").Funcs(template.FuncMap{
		"count": formatCount, "share": formatShare, "escapeControls": escapeControls,
		"time": func(t time.Time) string { return t.UTC().Format(time.DateTime) },
	}).Parse(reportTemplate)
	if err != nil {
		return err
	}
	return page.Execute(out, struct {
		*Report
		Chart chart
		Loads []loadRow
	}{r, newChart(r.Timeline), r.listLoadRows()})
}

// chart is a Timeline as stacked columns.
type chart struct {
	Columns []chartColumn
	// Peak is the number of requests in the highest column.
	Peak int64
	// Width describes the interval of one column, such as "5 minutes".
	Width              string
	Start, Middle, End time.Time
	Total              Interval
}

type chartColumn struct {
	Interval
	Start time.Time
}

func newChart(t Timeline) chart {
	width := time.Duration(t.IntervalSeconds) * time.Second
	span := width * time.Duration(len(t.Intervals))
	c := chart{Width: describeWidth(t.IntervalSeconds), Start: t.Start, Middle: t.Start.Add(span / 2), End: t.Start.Add(span)}
	for i, counts := range t.Intervals {
		c.Columns = append(c.Columns, chartColumn{counts, t.Start.Add(time.Duration(i) * width)})
		c.Peak = max(c.Peak, counts.Origin+counts.Cached+counts.Refused+counts.RefusedButServed)
		c.Total.add(counts)
	}
	return c
}

func describeWidth(seconds int64) string {
	count, unit := seconds, "second"
	switch {
	case seconds >= 24*3600:
		count, unit = seconds/(24*3600), "day"
	case seconds >= 3600:
		count, unit = seconds/3600, "hour"
	case seconds >= 60:
		count, unit = seconds/60, "minute"
	}
	if count == 1 {
		return unit
	}
	return fmt.Sprintf("%d %ss", count, unit)
}
