// Package control is what the harness and its servers say to each other.
package control

import "github.com/sluice/sluice/bench/internal/shop"

// Spec tells a server what to be. It is the program's one argument, as JSON.
type Spec struct {
	Contender string
	// Listen takes the load, and Control the harness's questions.
	Listen, Control string
	// Redis, Postgres and Upstream are empty for none.
	Redis, Postgres, Upstream string
	shop.Form
	Traced bool
	// Without names a layer to leave out of Sluice's full stack.
	Without string
	// Rate is each client's limit a second, and Fingerprint the limit on identical requests.
	Rate, Fingerprint int
}

// Counters are totals since the server started, served at /counters.
type Counters struct {
	// Redis counts commands sent, and so not those that scripts run.
	Redis uint64
	// RedisFailures counts calls that Sluice gave up on, to go on without them.
	RedisFailures uint64
	// Origin counts calls of the app's own handler, and OriginAbsent those for no shop.
	Origin, OriginAbsent uint64
	// Queries counts every statement sent to PostgreSQL.
	Queries uint64
	// Exports counts the batches of spans that a gateway sent here.
	Exports uint64
	// LiveHeap is the bytes that survived the last garbage collection.
	LiveHeap uint64
}

// Trial asks a server, at /time, to call itself with no network.
type Trial struct {
	Workload string
	Seconds  float64
	// Lookup times the lookup below HTTP instead of ServeHTTP.
	Lookup bool
	// Constant is set for a server that answers 200 to everything.
	Constant bool
}

// Timing is the mean cost of one call in a Trial.
type Timing struct{ Nanoseconds, Allocations float64 }
