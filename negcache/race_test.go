//go:build race

package negcache_test

// The race detector makes the full flood too slow.
const floodSize = 50_000
