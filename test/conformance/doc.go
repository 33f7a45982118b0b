// Package conformance runs the same scenarios over every adapter: gin, net/http under several routers,
// and the gateway. A new adapter is one more entry in the adapters table.
package conformance
