package load

import (
	"net/http"
	"net/http/httptest"
	"net/netip"
	"path"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice/bench/internal/shop"
	"github.com/sluice/sluice/bench/internal/workload"
)

func TestEveryAnswerIsCountedAndChecked(t *testing.T) {
	small, large := shop.Form{}, shop.Form{Large: true} // net/http sends the large body in chunks
	for _, c := range []struct {
		name  string
		form  shop.Form
		body  func(id string) []byte
		right bool
	}{
		{"small", small, func(id string) []byte { return small.Row(id).JSON() }, true},
		{"large", large, func(id string) []byte { return large.Row(id).JSON() }, true},
		{"another shop", small, func(id string) []byte { return small.Row("0" + id[1:]).JSON() }, false},
		{"cut short", large, func(id string) []byte { return large.Row(id).JSON()[:9000] }, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			var served atomic.Int64
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				served.Add(1)
				switch id := path.Base(r.URL.Path); {
				case !c.form.Exists(id):
					http.NotFound(w, r)
				case r.Method == http.MethodPut:
					w.WriteHeader(http.StatusNoContent)
				default:
					_, _ = w.Write(c.body(id))
				}
			}))
			defer server.Close()
			w := workload.Workload{Form: c.form, Absent: 0.3, Writes: 0.2}
			g, err := Connect(netip.MustParseAddrPort(server.Listener.Addr().String()), 16, w.Streams(1), workload.Leeway{})
			if err != nil {
				t.Fatal(err)
			}
			defer g.Close()
			result, err := g.Run(t.Context(), 30*time.Millisecond)
			if err != nil || int64(result.Total) != served.Load() {
				t.Fatalf("counted %d of %d answers: %v", result.Total, served.Load(), err)
			}
			if err := result.Check(&w, workload.Leeway{}, result.Took); (err == nil) != c.right {
				t.Errorf("got %v, want right = %v", err, c.right)
			}
		})
	}
}
