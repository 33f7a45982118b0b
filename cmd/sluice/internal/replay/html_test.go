package replay

import (
	"strings"
	"testing"
	"time"

	"golang.org/x/net/html"

	"github.com/sluice/sluice"
)

func TestHTMLReportKeepsLogTextAsText(t *testing.T) {
	const markup = `<script>alert(1)</script><img/src=x>`
	var log testLog
	log.add(0, "192.0.2.1", "GET /shops/1", 200)
	log.add(1, "192.0.2.1", "GET /shops/x?"+markup, 200)
	log.WriteString("</ul>" + markup + "\n")
	var page strings.Builder
	if err := run(t, sluice.Config{}, &log).WriteHTML(&page); err != nil {
		t.Fatal(err)
	}
	document, err := html.Parse(strings.NewReader(page.String()))
	if err != nil {
		t.Fatal(err)
	}
	textCount := 0
	for node := range document.Descendants() {
		if node.Type == html.ElementNode && (node.Data == "script" || node.Data == "img") {
			t.Errorf("log text became a %s element", node.Data)
		} else if node.Type == html.TextNode && strings.Contains(node.Data, markup) {
			textCount++
		}
	}
	if textCount != 2 || !strings.Contains(page.String(), `class="served" style="height: 100.0%"`) {
		t.Errorf("the markup is in %d text nodes, expected 2, and a full column:\n%s", textCount, &page)
	}
}

func TestTimelineIsBoundedAndKeepsEveryRequest(t *testing.T) {
	var timeline Timeline
	for minute := range 48 * 60 {
		timeline.add(start.Add(time.Duration(minute)*time.Minute+7*time.Second), Interval{Origin: 1})
	}
	if timeline.IntervalSeconds != 1800 || len(timeline.Intervals) != 96 || !timeline.Start.Equal(start) {
		t.Fatalf("got %d intervals of %d s from %v", len(timeline.Intervals), timeline.IntervalSeconds, timeline.Start)
	}
	for i, counts := range timeline.Intervals {
		if counts.Origin != 30 {
			t.Errorf("interval %d has %d requests, expected 30", i, counts.Origin)
		}
	}
}
