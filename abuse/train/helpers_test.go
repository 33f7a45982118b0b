package train

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice/abuse/internal/simulate"
	"github.com/sluice/sluice/middleware"
	"github.com/sluice/sluice/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

var shops = middleware.Config{Route: "/shops/:id"}

func addrOf(who int) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, byte(who >> 8), byte(who)}) }

func line(client any, at time.Time, path string, status int) string {
	return fmt.Sprintf("%v - - [%s] \"GET %s HTTP/1.1\" %d 10\n", client, at.UTC().Format("02/Jan/2006:15:04:05 -0700"), path, status)
}

// sampleLog has 160 ordinary clients in 10.0.0.0/24, and 8 that reload one item in 10.9.0.0/24.
// No simulated attack does that.
func sampleLog() string {
	type entry struct {
		at   int64
		text string
	}
	var entries []entry
	r := rand.New(rand.NewPCG(1, 1))
	site := simulate.NewSite(r)
	for who, c := range simulate.Ordinary(r, site, 160) {
		for _, e := range c[:min(len(c), 40)] {
			status := map[bool]int{false: 200, true: 404}[e.Missed]
			entries = append(entries, entry{e.At, line(addrOf(who), time.Unix(0, e.At), fmt.Sprint("/shops/", e.Number), status)})
		}
	}
	for who := range 8 {
		at := site.Start + int64(who)*int64(time.Hour)
		entries = append(entries, entry{at, strings.Repeat(line(fmt.Sprint("10.9.0.", who), time.Unix(0, at), fmt.Sprint("/shops/", site.IDs[0]), 200), 200)})
	}
	slices.SortStableFunc(entries, func(a, b entry) int { return int(a.at/1e9 - b.at/1e9) })
	var log strings.Builder
	for _, e := range entries {
		log.WriteString(e.text)
	}
	return log.String()
}

func read(t *testing.T, log string) *Traffic {
	t.Helper()
	traffic, err := ReadLogs(t.Context(), shops, []string{"-"}, strings.NewReader(log))
	if err != nil {
		t.Fatal(err)
	}
	return traffic
}
