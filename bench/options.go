package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/bench/internal/rig"
	"github.com/sluice/sluice/bench/internal/workload"
)

type options struct {
	tables                                    []table
	rounds, connections, threads, fingerprint int
	measure, settle, soak                     time.Duration
	isPinned                                  bool
	profile                                   string
}

func parseOptions(args []string) (options, error) {
	var o options
	flags := flag.NewFlagSet("bench", flag.ContinueOnError)
	tableNames := flags.String("tables", "library,gateway", "`names` of the tables to print, or all")
	contenders := flags.String("contenders", "", "`names` to run in place of each table's own")
	workloads := flags.String("workloads", "", "`names` to run in place of each table's own")
	seconds := flags.Float64("seconds", leaseTerm.Seconds(), "length of a measured run")
	flags.IntVar(&o.rounds, "rounds", 3, "measured runs of each contender")
	flags.DurationVar(&o.settle, "settle", 3*time.Second, "load before each run of a contender that leases tokens")
	flags.DurationVar(&o.soak, "soak", time.Minute, "length of the soak")
	flags.IntVar(&o.connections, "connections", 64, "connections, where the workload sets none")
	flags.IntVar(&o.threads, "threads", max(1, runtime.NumCPU()/3), "threads of the load generator")
	flags.IntVar(&o.fingerprint, "fingerprint", 1000, "identical requests allowed in five minutes")
	flags.BoolVar(&o.isPinned, "pin", false, "run each contender on one core, and everything else on the others")
	flags.StringVar(&o.profile, "profile", "", "`directory` for CPU and mutex profiles of Sluice, taken after the measured runs")
	flags.Usage = func() { usage(flags) }
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	o.measure = time.Duration(*seconds * float64(time.Second))
	switch {
	case flags.NArg() > 0:
		return o, fmt.Errorf("%q is not a flag: separate names with commas", flags.Arg(0))
	case min(o.rounds, o.connections, o.threads, o.fingerprint) < 1:
		return o, errors.New("-rounds, -connections, -threads and -fingerprint must be 1 or more")
	case o.measure <= 0 || o.soak <= 0 || o.settle < 0:
		return o, errors.New("-seconds and -soak must be above 0, and -settle not below it")
	}
	var err error
	o.tables, err = chooseTables(*tableNames, *contenders, *workloads)
	return o, err
}

func chooseTables(names, contenders, workloads string) ([]table, error) {
	chosen := slices.Clone(tables)
	var err error
	if names != "all" {
		chosen, err = lookUp(names, tableNamed)
	}
	for i := range chosen {
		t := &chosen[i]
		var contenderErr, workloadErr error
		t.contenders, contenderErr = lookUp(cmp.Or(contenders, t.defaultContenders), rig.Named)
		t.workloads, workloadErr = lookUp(cmp.Or(workloads, t.defaultWorkloads), workload.Named)
		err = cmp.Or(err, contenderErr, workloadErr, t.check())
	}
	return chosen, err
}

// check refuses what could only give wrong answers, or a figure under the wrong name.
func (t table) check() error {
	inProcess := t.name == "servehttp" || t.name == "lookup"
	for i, c := range t.contenders {
		switch {
		case slices.Contains(t.contenders[:i], c):
			return fmt.Errorf("%s is named twice", c.Name)
		case inProcess && (c.Kind >= rig.Proxy || c.Fault != rig.Healthy):
			return fmt.Errorf("%s cannot run in the %s table, which has no network", c.Name, t.name)
		}
		for _, w := range t.workloads {
			switch {
			case c.Postgres && (w.UUID || w.Large):
				return fmt.Errorf("%s cannot run %s: the database has only integer IDs and small rows", c.Name, w.Name)
			case c.Kind < rig.Proxy && w.Prefix+w.Suffix != "":
				return fmt.Errorf("%s cannot run %s, which is for the proxies", c.Name, w.Name)
			case t.name == "lookup" && (w.Writes > 0 || w.Senders == workload.One):
				return fmt.Errorf("the lookup table cannot run %s: a lookup has no writes and no rate limit", w.Name)
			}
		}
	}
	return nil
}

func lookUp[T any](names string, named func(string) (T, error)) ([]T, error) {
	var all []T
	for name := range strings.SplitSeq(names, ",") {
		found, err := named(name)
		if err != nil {
			return nil, fmt.Errorf("%w; -help lists them", err)
		}
		all = append(all, found)
	}
	return all, nil
}

func usage(flags *flag.FlagSet) {
	text := "Usage: go run -C bench . [flags]\n\nTables:\n"
	for _, t := range tables {
		text += fmt.Sprintf("  %-14s %s\n  %14s on %s\n", t.name, t.defaultContenders, "", t.defaultWorkloads)
	}
	text += "\nContenders:"
	for _, c := range rig.Contenders {
		text += " " + c.Name
	}
	text += "\n\nA contender with every layer takes the suffix -no-LAYER: " + strings.Join(rig.Layers, " ")
	text += "\n\nWorkloads:"
	for _, w := range workload.All {
		text += " " + w.Name
	}
	_, _ = fmt.Fprint(flags.Output(), text, "\n\nFlags:\n")
	flags.PrintDefaults()
}
