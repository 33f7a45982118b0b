// Bench runs Sluice beside its peers and prints Markdown tables. See docs/benchmarking.md.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"github.com/redis/go-redis/v9/logging"

	"github.com/sluice/sluice/bench/internal/rig"
)

func main() {
	log.SetFlags(0)
	logging.Disable()
	o, err := parseOptions(os.Args[1:])
	if errors.Is(err, flag.ErrHelp) {
		return
	}
	if err == nil {
		err = run(o)
	}
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	// Caught, a closed pipe cannot end the harness before it has stopped its servers.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	return rig.Within(ctx, func(s *rig.Scope) {
		h := &harness{options: o, scope: s, site: rig.NewSite(s)}
		h.site.Connections, h.site.Threads, h.site.Fingerprint = o.connections, o.threads, o.fingerprint
		if o.isPinned {
			h.site.PinContenders()
		}
		if o.profile != "" {
			s.Must(os.MkdirAll(o.profile, 0o755))
		}
		fmt.Printf("`go run -C bench %s`\n\n", strings.Join(append([]string{"."}, os.Args[1:]...), " "))
		fmt.Printf("%s, %d cores, %s. %d connections. Rounds: %d of %v; figures are medians, with the lowest and highest round in brackets.\n\n",
			processor(), runtime.NumCPU(), runtime.Version(), o.connections, o.rounds, o.measure)
		for _, t := range o.tables {
			start := time.Now()
			fmt.Printf("## %s\n\n", t.title)
			t.run(h, t)
			log.Printf("%s took %v", t.name, time.Since(start).Round(time.Second))
		}
		if h.invalid > 0 {
			s.Fatalf("%d rows have no figures; the notes under the tables say why", h.invalid)
		}
	})
}

func processor() string {
	if fs, err := procfs.NewDefaultFS(); err == nil {
		if cpus, err := fs.CPUInfo(); err == nil && len(cpus) > 0 && cpus[0].ModelName != "" {
			return cpus[0].ModelName
		}
	}
	return runtime.GOARCH
}
