package accesslog

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

// logOf has one line at each of the given seconds.
func logOf(seconds ...int) string {
	var b strings.Builder
	for i, s := range seconds {
		at := logged.Add(time.Duration(s) * time.Second).Format("02/Jan/2006:15:04:05 -0700")
		fmt.Fprintf(&b, "192.0.2.%d - - [%s] \"GET /%d HTTP/1.1\" 200 512 \"-\" \"Mozilla/5.0 (X11; Linux x86_64)\"\n", i%250, at, i)
	}
	return b.String()
}

func steps(from, step, n int) (seconds []int) {
	for i := range n {
		seconds = append(seconds, from+i*step)
	}
	return seconds
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

func readAll(t *testing.T, logs ...string) (seconds []int, r *Reader) {
	t.Helper()
	var paths []string
	for _, log := range logs {
		path := filepath.Join(t.TempDir(), "access.log")
		if err := os.WriteFile(path, []byte(log), 0o600); err != nil {
			t.Fatal(err)
		}
		paths = append(paths, path)
	}
	r, err := Open(paths, nil, Format{})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	for e := r.Next(); e != nil; e = r.Next() {
		seconds = append(seconds, int(e.Time.Sub(logged)/time.Second))
	}
	return seconds, r
}

func TestLinesWithinTheWindowAreSorted(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	seconds := steps(0, 1, 5000)
	for i := range seconds {
		seconds[i] += random.IntN(280)
	}
	got, r := readAll(t, logOf(seconds...))
	if slices.Sort(seconds); !slices.Equal(got, seconds) || r.Stats().Late != 0 {
		t.Errorf("not in order; %+v", r.Stats())
	}
}

func TestLinesOfOneSecondKeepTheirOrder(t *testing.T) {
	r, _ := Open(nil, strings.NewReader(logOf(9, 5, 5, 9, 5)), Format{})
	var got string
	for e := r.Next(); e != nil; e = r.Next() {
		got += e.Target
	}
	if got != "/1/2/4/0/3" {
		t.Errorf("got %s", got)
	}
}

func TestFilesMergeInAnyOrder(t *testing.T) {
	today, otherServer, yesterday := steps(86400, 20, 500), steps(86410, 20, 500), steps(0, 20, 500)
	got, r := readAll(t, logOf(today...), "", zipped(logOf(yesterday...)), logOf(otherServer...))
	want := slices.Sorted(slices.Values(slices.Concat(today, otherServer, yesterday)))
	if read, total := r.Progress(); !slices.Equal(got, want) || read != total {
		t.Errorf("%d lines, %d of %d bytes, %+v", len(got), read, total, r.Stats())
	}
}

func TestOneWildTimeMovesNoOtherLine(t *testing.T) {
	before, after := steps(0, 10, 100), steps(1000, 10, 100)
	got, _ := readAll(t, logOf(slices.Concat(before, []int{1e8}, after)...))
	if !slices.Equal(got, slices.Concat(before, after, []int{1e8})) {
		t.Errorf("a time far ahead: %v", got)
	}
	got, r := readAll(t, logOf(slices.Concat(before, []int{-1e8}, after)...))
	if s := r.Stats(); s.Late != 1 || s.Restarts != 0 || !slices.Equal(slices.Compact(got), slices.Concat(before, after)) {
		t.Errorf("a time far behind: %+v, %v", s, got)
	}
}

// "cat access.log access.log.1" must not squeeze the older day into one instant.
func TestAnOlderLogAppendedKeepsItsGaps(t *testing.T) {
	got, r := readAll(t, logOf(slices.Concat(steps(86400, 10, 100), steps(0, 7, 100))...))
	tail := got[len(got)-90:]
	if !slices.IsSorted(got) || !slices.Equal(tail, steps(tail[0], 7, 90)) || r.Stats().Restarts != 1 {
		t.Errorf("%+v, %v", r.Stats(), got)
	}
}

func TestTheWindowIsBounded(t *testing.T) {
	r, _ := Open(nil, strings.NewReader(strings.Repeat(logOf(0), windowLines+100)), Format{})
	if r.Next(); r.Stats().Lines != windowLines {
		t.Errorf("read %d lines ahead", r.Stats().Lines)
	}
}

func TestBadLinesAreCountedAndTheFirstKept(t *testing.T) {
	log := "\ufeff" + strings.ReplaceAll(logOf(1), "\n", "\r\n\r\n") + "oops\n" + strings.Repeat("x", 3*maxLine) + "\n" +
		`192.0.2.1 - - ` + stamp + ` "-" 408 0` + "\n" + strings.TrimSpace(logOf(2))
	got, r := readAll(t, log)
	s := r.Stats()
	if !slices.Equal(got, []int{1, 2}) || s.Lines != 5 || s.Unreadable != 2 || s.NoRequest != 1 ||
		s.FirstUnreadable.Line != 3 || s.FirstUnreadable.Text != "oops" {
		t.Errorf("%v, %+v, %+v", got, s, s.FirstUnreadable)
	}
}

func TestACutGzipFileIsAnError(t *testing.T) {
	whole := zipped(logOf(steps(0, 1, 1000)...))
	if _, r := readAll(t, whole[:len(whole)/2]); r.Err() == nil || !strings.Contains(r.Err().Error(), "access.log") {
		t.Errorf("got %v", r.Err())
	}
}

func TestOpenRefuses(t *testing.T) {
	for _, paths := range [][]string{{filepath.Join(t.TempDir(), "none")}, {"-", "-"}, make([]string, maxFiles+1)} {
		if _, err := Open(paths, strings.NewReader(""), Format{}); err == nil {
			t.Errorf("%.3q: no error", paths[0])
		}
	}
}

func BenchmarkReadLine(b *testing.B) {
	seconds := make([]int, b.N)
	for i := range seconds {
		seconds[i] = i / 100
	}
	r, _ := Open(nil, strings.NewReader(logOf(seconds...)), Format{})
	b.ReportAllocs()
	b.ResetTimer()
	for e := r.Next(); e != nil; e = r.Next() {
		if e.Status != 200 {
			b.Fatal(e)
		}
	}
}

func TestOneFileUnderTwoNamesIsRefused(t *testing.T) {
	dated, link := filepath.Join(t.TempDir(), "access.log.20150517"), filepath.Join(t.TempDir(), "access.log")
	if err := errors.Join(os.WriteFile(dated, nil, 0o600), os.Link(dated, link)); err != nil {
		t.Fatal(err)
	}
	if _, err := Open([]string{dated, link}, nil, Format{}); err == nil || !strings.Contains(err.Error(), "same file as access.log.20150517") {
		t.Errorf("got %v", err)
	}
}
