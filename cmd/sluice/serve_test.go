package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sluice/sluice/test/testenv"
)

func origin(t *testing.T, handler http.HandlerFunc) string {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL
}

func answerOK(http.ResponseWriter, *http.Request) {}

func TestFirstSteps(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.expect("version", true, "sluice ")
	s.expect("completion bash", true, "complete ")
	s.expect("serve", false, "sluice init")
	s.expect("init", true, "Wrote sluice.yaml")
	s.expect("init", false, "exists already")
	s.expect("check --offline", true, "ok")
	s.expect("serve --route /a/:id", false, "--upstream")

	upstream := origin(t, answerOK)
	s.write("ids.txt", "1\n2\nthree\n")
	s.write("bad.yaml", s.config(upstream, "resources: [{route: /shops/:id, known: {file: ids.txt}}]"))
	s.expect("check -c bad.yaml", false, "FAIL  source of shops", "line 3", "ok    upstream")
	s.expect("serve -c bad.yaml", false, "line 5: resources[0].known", "line 3")

	s.write("ids.txt", "1\n2\n")
	flags := strings.Fields("--upstream " + upstream + " --route /shops/:id --known ids.txt --authoritative --explain --listen " + s.front + " --admin " + s.admin)
	s.start(flags...)
	s.awaitReady()
	s.want("/shops/1", "200 origin")
	s.want("/shops/x", "400 validate")
	s.want("/shops/9", "404 bloomgate")
	if status, _ := fetch(http.MethodGet, s.front+"/", "Cookie", strings.Repeat("a", 100<<10)); status != "431" {
		t.Errorf("an oversize header got %s", status)
	}
	_, metrics := fetch(http.MethodGet, s.admin+"/metrics", "Authorization", "Bearer "+adminToken)
	if want := `sluice_requests_total{layer="bloomgate",reason="absent",resource="shops"} 1`; !strings.Contains(metrics, want) {
		t.Errorf("/metrics lacks %s", want)
	}

	s.expect("changed shops 9 --admin "+s.admin, true)
	s.stop()
	s.start(flags...)
	s.awaitReady()
	s.want("/shops/9", "200 origin") // the file does not list it
	s.want("/shops/8", "404 bloomgate")
}

func TestReloadOnEditSymlinkSwapAndSignal(t *testing.T) {
	t.Parallel()
	s, upstream := newSite(t), origin(t, answerOK)
	version := func(highest int) string {
		return s.config(upstream, fmt.Sprintf("limit: {per_ip: 1/h}\nresources: [{route: /shops/:id, limit: false, id: {max: %d}}]", highest))
	}
	link := func(target, name string) {
		s.must(os.Symlink(target, filepath.Join(s.dir, "new")))
		s.must(os.Rename(filepath.Join(s.dir, "new"), filepath.Join(s.dir, name)))
	}
	s.write("v1/sluice.yaml", version(1))
	link("v1", "..data")
	link("..data/sluice.yaml", "sluice.yaml")
	s.start()
	s.awaitReady()
	s.want("/", "200 origin")
	s.want("/shops/2", "400 validate")

	s.write("v2/sluice.yaml", version(2))
	link("v2", "..data")
	s.awaitLog("config reloaded", 1)
	s.want("/shops/2", "200 origin")

	s.write("sluice.yaml", version(3)+"\nexplian: true")
	s.awaitLog("line 7: explian", 1)
	s.want("/shops/3", "400 validate")
	s.write("sluice.yaml", version(3))
	s.awaitLog("config reloaded", 2)
	s.want("/shops/3", "200 origin")

	s.must(s.process.Process.Signal(syscall.SIGHUP))
	s.awaitLog("config reloaded", 3)
	s.want("/", "429 ratelimit")
}

func TestHealthThroughStartAndShutdown(t *testing.T) {
	t.Parallel()
	listed, arrived, answer := make(chan struct{}), make(chan struct{}), make(chan struct{})
	upstream := origin(t, func(w http.ResponseWriter, r *http.Request) {
		wait := listed
		if r.URL.Path == "/slow" {
			close(arrived)
			wait = answer
		}
		select {
		case <-wait:
			_, _ = io.WriteString(w, "1\n")
		case <-r.Context().Done():
		}
	})
	s := newSite(t)
	s.write("sluice.yaml", s.config(upstream, "resources: [{route: /shops/:id, known: {url: '"+upstream+"/ids?key=hush'}}]"))
	s.start()
	testenv.WaitUntil(t, "it is alive", func() bool { status, _ := fetch(http.MethodGet, s.admin+"/healthz"); return status == "200" })
	s.expect("ready", false, "503")
	close(listed)
	s.awaitReady()
	s.expect("ready", true)

	var request sync.WaitGroup
	request.Go(func() { s.want("/slow", "200 origin") })
	<-arrived
	s.must(s.process.Process.Signal(syscall.SIGTERM))
	s.awaitLog("shutting down", 1)
	s.expect("ready", false, "503")
	close(answer)
	request.Wait()
	s.must(s.process.Wait())
}

func TestServesHTTP2OverTLS(t *testing.T) {
	t.Parallel()
	lender := httptest.NewUnstartedServer(nil) // of a certificate, and a client that trusts it
	lender.EnableHTTP2 = true
	lender.StartTLS()
	defer lender.Close()
	s := newSite(t)
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	s.must(err)
	s.write("key.pem", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
	s.write("cert.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw})))
	upstream := origin(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Seen", r.Header.Get("X-Forwarded-Proto"))
	})
	s.write("sluice.yaml", s.config(upstream, "tls: {cert_file: cert.pem, key_file: key.pem}"))
	s.start()
	s.awaitReady()
	response, err := lender.Client().Get("https://" + s.front)
	s.must(err)
	if _ = response.Body.Close(); response.ProtoMajor != 2 || response.Header.Get("Seen") != "https" {
		t.Errorf("got %s with %v", response.Proto, response.Header)
	}
}

func TestExportsByOTLP(t *testing.T) {
	t.Parallel()
	var received sync.Map
	collector := origin(t, func(_ http.ResponseWriter, r *http.Request) {
		if body, _ := io.ReadAll(r.Body); strings.Contains(string(body), "validate") && strings.Contains(string(body), "service.instance.id") && strings.Contains(string(body), "checkout") {
			received.Store(r.URL.Path, true)
		}
	})
	s := newSite(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector, "OTEL_EXPORTER_OTLP_PROTOCOL=HTTP/PROTOBUF",
		"OTEL_TRACES_EXPORTER=console,otlp,", "OTEL_RESOURCE_ATTRIBUTES=team=checkout,")
	upstream := origin(t, func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, r.Header.Get("Traceparent")) })
	s.write("sluice.yaml", s.config(upstream, "resources: [{route: /shops/:id}]"))
	s.start()
	s.awaitReady()
	const trace, parent = "00-0af7651916cd43dd8448eb211c80319c-", "b7ad6b7169203331-01"
	if _, seen := fetch(http.MethodGet, s.front+"/shops/1", "Traceparent", trace+parent); !strings.HasPrefix(seen, trace) || seen == trace+parent {
		t.Errorf("the upstream's parent is %q, want the gateway's span in the same trace", seen)
	}
	s.want("/shops/x", "400 validate")
	s.stop()
	for _, path := range []string{"/v1/traces", "/v1/metrics"} {
		if _, ok := received.Load(path); !ok {
			t.Errorf("the collector got no verdict at %s", path)
		}
	}
}

func TestNothingIsExportedUnasked(t *testing.T) {
	for settings, want := range map[string]string{
		"":                                 "",
		"OTEL_EXPORTER_OTLP_PROTOCOL=grpc": "",
		"OTEL_TRACES_EXPORTER=otlp":        "http/protobuf",
		"OTEL_EXPORTER_OTLP_ENDPOINT=x OTEL_TRACES_EXPORTER=none":               "",
		"OTEL_EXPORTER_OTLP_ENDPOINT=x OTEL_SDK_DISABLED=true":                  "",
		"OTEL_TRACES_EXPORTER=console":                                          "",
		"OTEL_TRACES_EXPORTER=zipkin,OTLP, OTEL_EXPORTER_OTLP_PROTOCOL=GRPC":    "grpc",
		"OTEL_TRACES_EXPORTER=otlp OTEL_EXPORTER_OTLP_PROTOCOL=thrift":          "http/protobuf",
		"OTEL_EXPORTER_OTLP_METRICS_ENDPOINT=x":                                 "",
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=x OTEL_EXPORTER_OTLP_PROTOCOL=grpc": "grpc",
	} {
		t.Run(settings, func(t *testing.T) {
			for _, pair := range os.Environ() {
				if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
					t.Setenv(name, "")
				}
			}
			for pair := range strings.FieldsSeq(settings) {
				name, value, _ := strings.Cut(pair, "=")
				t.Setenv(name, value)
			}
			if got := selectOTLPProtocol("TRACES", slog.New(slog.DiscardHandler)); got != want {
				t.Errorf("got %q, expected %q", got, want)
			}
		})
	}
}
