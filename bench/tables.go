package main

import (
	"fmt"

	"github.com/sluice/sluice/bench/internal/rig"
	"github.com/sluice/sluice/bench/internal/workload"
)

type table struct {
	name, title                         string
	defaultContenders, defaultWorkloads string
	run                                 func(*harness, table)

	contenders []rig.Contender
	workloads  []workload.Workload
}

const headline = "mixed,absent,flood,hot"

var (
	overRedisPeers = bounds{"mixed": atLeast(3.5), "hot": atLeast(3.5), "absent": atLeast(2), "flood": atLeast(2)}
	fewRedisCalls  = bounds{"mixed": atMost(0.15), "flood": atMost(0.01)}
	overBare       = bounds{
		"mixed": atLeast(0.9), "absent": atLeast(0.9), "flood": atLeast(0.9), "hot": atLeast(0.9), "zipf": atLeast(0.8), "writes": atLeast(0.8),
	}
	gatewayTargets = []target[rig.Sample]{
		compareSpeedPerCore("gateway", bounds{"hot": atLeast(1.1), "flood": atLeast(1.1), "other-path": atLeast(0.9), "uncached": atLeast(0.8)}, "nginx", "haproxy"),
		speed("gateway", nil, "nginx", "haproxy"),
		speed("gateway", bounds{"mixed": atLeast(2), "absent": atLeast(2.5), "writes": atLeast(1.5)}, "nginx"),
		speed("gateway", nil, "nginx-eager"),
		compareSpeedPerCore("gateway", nil, "varnish"),
		speed("gateway", nil, "reverse-proxy"),
		own("gateway", "Redis calls a request", redisCalls, fewRedisCalls),
	}
	libraryTargets = []target[rig.Sample]{
		speed("sluice", overRedisPeers, "textbook", "go-zero"),
		speed("sluice", nil, "textbook-pipelined"),
		speed("sluice", nil, "local-mix"),
		speed("sluice", overBare, "bare"),
		speed("sluice-mux", overBare, "bare-mux"),
		speed("sluice", nil, "bare-headers"),
		own("sluice", "Redis calls a request", redisCalls, fewRedisCalls),
	}
)

var tables = []table{{
	name: "library", title: "The library",
	defaultContenders: "bare,textbook,textbook-pipelined,go-zero,local-mix,sluice", defaultWorkloads: headline,
	run: overNetwork(nil, libraryTargets...),
}, {
	name: "gateway", title: "The gateway",
	defaultContenders: "nginx,haproxy,varnish,gateway", defaultWorkloads: headline,
	run: overNetwork(nil, gatewayTargets...),
}, {
	name: "proxy", title: "Requests that pass through the gateway",
	defaultContenders: "reverse-proxy,nginx,haproxy,varnish,gateway", defaultWorkloads: "other-path,uncached",
	run: overNetwork(nil, gatewayTargets...),
}, {
	name: "private", title: "Requests that reach the app's handler",
	defaultContenders: "bare,textbook,sluice-private,reverse-proxy,gateway-private", defaultWorkloads: "hot,mixed",
	run: overNetwork(nil, speed("sluice-private", nil, "textbook"), speed("sluice-private", nil, "bare"),
		speed("gateway-private", nil, "reverse-proxy")),
}, {
	name: "further", title: "Further workloads",
	defaultContenders: "bare,textbook,local-mix,sluice",
	defaultWorkloads:  "zipf,uuid,new-clients,large,writes,conns-1000,conns-5000,traced",
	run:               overNetwork(nil, append([]target[rig.Sample]{speed("sluice", nil, "textbook")}, libraryTargets...)...),
}, {
	name: "servehttp", title: "Time added to ServeHTTP, with no Redis",
	defaultContenders: "bare,local-mix,sluice-local,sluice-local-all", defaultWorkloads: "hot,absent",
	run: throughServeHTTP,
}, {
	name: "loader", title: "The typed loader, behind HTTP",
	defaultContenders: "sluice,sluice-loader", defaultWorkloads: "mixed,large",
	run: overNetwork(nil, speed("sluice-loader", nil, "sluice")),
}, {
	name: "lookup", title: "The typed loader, called directly",
	defaultContenders: "local-mix,sluice-loader", defaultWorkloads: "hot,absent",
	run: throughLookup,
}, {
	name: "database", title: "Four ways to protect PostgreSQL",
	defaultContenders: "unprotected,null-cache,bloom,both", defaultWorkloads: "mixed,recurring",
	run: overNetwork([]column{{"Database queries/s", queries}},
		speed("both", nil, "unprotected"),
		own("both", "database queries a second", queries, bounds{"mixed": atMost(15), "recurring": atMost(15)})),
}, {
	name: "outage", title: "With Redis frozen or gone",
	defaultContenders: "sluice,sluice-frozen,sluice-gone", defaultWorkloads: "mixed",
	run: overNetwork([]column{
		{"Absent IDs at origin/s", absentAtOrigin},
		{"503s %", func(s rig.Sample) float64 { return perRequest(s, 100*float64(s.Unsure)) }},
	},
		outageTargets()...),
}, {
	name: "soak", title: "Memory under ever-new IDs and addresses",
	defaultContenders: "sluice", defaultWorkloads: "ever-new",
	run: soak,
}, layerTable("layers", "sluice"), layerTable("loader-layers", "sluice-loader"), layerTable("gateway-layers", "gateway")}

// layerTable compares a contender with itself less each layer in turn.
func layerTable(name, whole string) table {
	contenders := whole
	var targets []target[rig.Sample]
	for _, layer := range rig.Layers {
		less := whole + "-no-" + layer
		contenders += "," + less
		targets = append(targets, speed(whole, nil, less))
	}
	return table{
		name: name, title: "What each layer costs in " + whole,
		defaultContenders: contenders, defaultWorkloads: "mixed,large", run: overNetwork(nil, targets...),
	}
}

func outageTargets() (targets []target[rig.Sample]) {
	for _, healthy := range []string{"sluice", "gateway"} {
		for _, broken := range []string{healthy + "-frozen", healthy + "-gone"} {
			targets = append(targets,
				speed(broken, bounds{"mixed": atLeast(0.8)}, healthy),
				own(broken, "absent IDs at the origin a second (a budget of 50, and false positives)", absentAtOrigin, bounds{"mixed": atMost(55)}))
		}
	}
	return targets
}

func tableNamed(name string) (table, error) {
	for _, t := range tables {
		if t.name == name {
			return t, nil
		}
	}
	return table{}, fmt.Errorf("no table is called %q", name)
}
