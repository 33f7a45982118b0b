package gateway

import (
	"slices"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"

	"github.com/sluice/sluice/admin"
	"github.com/sluice/sluice/gateway/internal/upstream"
	"github.com/sluice/sluice/internal/telemetry"
)

// listUpstreams returns the state of each upstream server. A URL that several resources list with
// different companions has one entry.
func (g *Gateway) listUpstreams() (servers []admin.Upstream) {
	isListed := make(map[*upstream.Pool]bool)
	for _, p := range g.current.Load().proxies {
		if isListed[p.Upstream] {
			continue
		}
		isListed[p.Upstream] = true
		for _, stats := range p.Upstream.GetStats() {
			index := slices.IndexFunc(servers, func(s admin.Upstream) bool { return s.URL == stats.URL })
			if index < 0 {
				index, servers = len(servers), append(servers, admin.Upstream{URL: stats.URL, IsHealthy: true})
			}
			servers[index].IsHealthy = servers[index].IsHealthy && stats.IsHealthy
			servers[index].InFlightCount += stats.InFlightCount
		}
	}
	return servers
}

// observeUpstreams publishes listUpstreams as metrics. Their resource label is empty.
func (g *Gateway) observeUpstreams() (stop func()) {
	emitEach := func(getValue func(admin.Upstream) int64) func(telemetry.Emit) {
		return func(emit telemetry.Emit) {
			for _, server := range g.listUpstreams() {
				emit(float64(getValue(server)), attribute.String("upstream", server.URL))
			}
		}
	}
	return telemetry.Observe(otel.Meter("github.com/sluice/sluice"), "",
		telemetry.Series{
			Name: "sluice.upstream.healthy", Help: "0 while an upstream server is ejected or fails its health check.",
			Read: emitEach(func(server admin.Upstream) int64 {
				if server.IsHealthy {
					return 1
				}
				return 0
			}),
		},
		telemetry.Series{
			Name: "sluice.upstream.in_flight", Unit: "{request}", Help: "Requests in progress at an upstream server.",
			Read: emitEach(func(server admin.Upstream) int64 { return server.InFlightCount }),
		})
}
