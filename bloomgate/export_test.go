package bloomgate

import "github.com/sluice/sluice/changelog"

// OpenManualFeed gives g a feed whose heartbeats the test publishes. Call it before the first request.
func (g *Gate) OpenManualFeed() *changelog.Feed {
	g.startVerifier(true)
	return g.log.OpenFeed("manual")
}
