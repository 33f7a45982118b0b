package rig

import (
	"bytes"
	"embed"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"text/template"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/sluice/sluice/bench/internal/control"
	"github.com/sluice/sluice/bench/internal/shop"
	"github.com/sluice/sluice/test/testenv"
)

//go:embed nginx.conf haproxy.cfg varnish.vcl sluice.yaml
var configs embed.FS

// writeConfig fills in a template and returns the file's path.
func (site *Site) writeConfig(s *Scope, dir, name string, spec control.Spec) string {
	var text bytes.Buffer
	s.Must(template.Must(template.ParseFS(configs, name)).Execute(&text, struct {
		control.Spec
		Dir, Rules string
		CoreCount  int
	}{spec, dir, shop.Rules, site.getContenderCoreCount()}))
	path := filepath.Join(dir, name)
	s.Must(os.WriteFile(path, text.Bytes(), 0o600))
	return path
}

func (site *Site) startNginx(s *Scope, spec control.Spec) *process {
	dir := s.tempDirIn("/dev/shm")
	s.Must(os.Chmod(dir, 0o755)) // started by root, its workers run as nobody
	return start(s, syscall.SIGTERM, nil, site.pinCommand(testenv.Program(s, "nginx"), "-e", "stderr", "-p", dir, "-c", site.writeConfig(s, dir, "nginx.conf", spec)))
}

func (site *Site) startHAProxy(s *Scope, spec control.Spec) *process {
	return start(s, syscall.SIGKILL, nil, site.pinCommand(testenv.Program(s, "haproxy"), "-db", "-f", site.writeConfig(s, s.TempDir(), "haproxy.cfg", spec)))
}

func (site *Site) startVarnish(s *Scope, spec control.Spec) *process {
	dir := s.TempDir()
	return start(s, syscall.SIGTERM, nil, site.pinCommand(testenv.Program(s, "varnishd"), "-F", "-j", "none", "-T", "none", "-n", filepath.Join(dir, "work"),
		"-a", spec.Listen, "-s", "malloc,256m", "-f", site.writeConfig(s, dir, "varnish.vcl", spec)))
}

func listening(addr string) bool {
	conn, err := net.Dial("tcp", addr)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}

// startGateway sends the gateway's spans, if it is traced, to the control port at collector.
func (site *Site) startGateway(s *Scope, spec control.Spec, collector string) *process {
	var env []string
	if spec.Traced {
		env = []string{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://" + collector + "/spans"}
	}
	dir := s.TempDir()
	writeIDs(s, filepath.Join(dir, "ids.txt"), spec.Form)
	return start(s, syscall.SIGKILL, env, site.pinCommand(site.build("..", "sluice"), "serve", "-c", site.writeConfig(s, dir, "sluice.yaml", spec)))
}

// gatewayCounters reads the gateway's own count of its Redis calls.
func gatewayCounters(s *Scope, addr string) control.Counters {
	text, err := ask(s.ctx, addr, "/metrics", nil)
	s.Must(err)
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	s.Must(err)
	sum := func(name string) (total uint64) {
		if families[name] == nil {
			s.Fatalf("the gateway has no metric %s", name)
		}
		for _, m := range families[name].GetMetric() {
			total += uint64(m.GetCounter().GetValue() + m.GetGauge().GetValue())
		}
		return total
	}
	return control.Counters{Redis: sum("sluice_redis_calls_total"), RedisFailures: sum("sluice_redis_failures_total")}
}
