package gateway

import (
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

func TestAdminOffLoopbackWithNoTokenServesOnlyProbes(t *testing.T) {
	t.Parallel()
	address := testenv.FreeAddr(t)
	r := newRig(t, "listen: "+testenv.FreeAddr(t)+"\nadmin: {listen: '"+strings.TrimPrefix(address, "127.0.0.1")+"'}", says(""))
	stopped := make(chan error)
	go func() { stopped <- r.Serve(t.Context()) }()
	t.Cleanup(func() {
		if err := <-stopped; err != nil {
			t.Error(err)
		}
	})
	testenv.WaitUntil(t, "the admin listener is open", func() bool { return testenv.IsListening(address) })
	for path, expected := range map[string]int{"/healthz": 200, "/readyz": 200, "/": 403, "/metrics": 403, "/api/rules": 403} {
		request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+address+path, nil)
		response, err := r.front.Client().Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if _ = response.Body.Close(); response.StatusCode != expected {
			t.Errorf("%s: status %d, expected %d", path, response.StatusCode, expected)
		}
	}
}
