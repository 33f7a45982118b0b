package gateway

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"

	"github.com/sluice/sluice/gateway/config"
	"github.com/sluice/sluice/test/testenv"
)

func TestUpstreamListSkipsAndReportsADeadServer(t *testing.T) {
	dead, live := "http://"+testenv.FreeAddr(t), serveOrigin(t, says("live"))
	r := newRig(t, fmt.Sprintf("proxy: {health_path: /health, health_interval: 200ms}\nresources: [{route: /shops/:id, upstream: ['%s', '%s']}]", dead, live), says("default"))
	r.want("POST /shops", "200 origin live")
	r.want("POST /shops", "200 origin live")
	testenv.WaitUntil(t, "the overview reports each server's health", func() bool {
		overview := strings.Join(strings.Fields(testenv.Get(r.Admin(), "http://localhost/v1/overview", "peer", "127.0.0.1:1").Body.String()), "")
		return strings.Contains(overview, dead+`","healthy":false`) && strings.Contains(overview, live+`","healthy":true`)
	})
}

func TestProxyProtocolNamesTheClient(t *testing.T) {
	r := newRig(t, "trusted_proxies: [127.0.0.1]\nserver: {proxy_protocol: true}", func(w http.ResponseWriter, request *http.Request) {
		_, _ = fmt.Fprint(w, request.Header["X-Forwarded-For"])
	})
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(r.front.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()
	_, _ = io.WriteString(conn, "PROXY TCP4 203.0.113.9 127.0.0.1 4096 80\r\nGET / HTTP/1.0\r\nX-Forwarded-For: 198.51.100.1\r\n\r\n")
	if response, _ := io.ReadAll(conn); !strings.HasSuffix(string(response), "[203.0.113.9]") {
		t.Errorf("got %q, expected only the PROXY header's address", response)
	}
}

func TestInvalidUpstreamSettingsNameTheirKey(t *testing.T) {
	for text, expected := range map[string]string{
		"upstream: []":                                       "upstream: it is missing",
		"upstream: ['http://a', 'b']":                        "upstream: URL 2: write a URL",
		"upstream: ['http://a', 'http://a']":                 "upstream: URL 2: it repeats",
		"upstream: http://a\nproxy: {health_path: health}":   "proxy.health_path: write",
		"upstream: http://a\nproxy: {health_interval: 1s}":   "proxy.health_interval: it has no effect",
		"upstream: http://a\nserver: {proxy_protocol: true}": "server.proxy_protocol: the header",
	} {
		file, err := config.Parse("sluice.yaml", []byte(text))
		if err == nil {
			err = Validate(t.Context(), file)
		}
		if err == nil || !strings.Contains(err.Error(), expected) {
			t.Errorf("%q: got error %v, expected %q", text, err, expected)
		}
	}
}
